"""Lints a source with the router's own warnings, prance's validation, and the ontology's SHACL shapes."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pyoxigraph
import pyshacl
import rdflib
from prance import BaseParser, ValidationError
from pyoxigraph import Quad, RdfFormat
from pyshacl.errors import ReportableRuntimeError
from rdflib.namespace import SH

from router.catalog.ids import address_of
from router.catalog.writing import NewVersion
from router.graph import ontology
from router.graph.triples import api_triples
from router.ingest.authoring.manifest_draft import preview
from router.ingest.load import ontologies, version_builder
from router.ingest.load.folders import optional_kind
from router.ingest.load.loader import Loader, empty_folder_error, rejection
from router.ingest.load.reader import locate, shown
from router.ingest.load.sources import Source
from router.ingest.publish.onboarding import Ingester
from router.meaning.linker import Linker
from router.model import iris
from router.model.errors import InvalidManifest, InvalidSpec, first_few
from router.model.results import Progress, Rejected

_LONGEST_MESSAGE = 300


@dataclass(frozen=True, kw_only=True)
class Finding:
    by: Literal["router", "prance", "shacl"]
    message: str


@dataclass(frozen=True, kw_only=True)
class Linted:
    name: str
    source: str
    findings: tuple[Finding, ...]


@dataclass(frozen=True, kw_only=True)
class Lint:
    apis: tuple[Linted, ...]
    unreadable: tuple[Rejected, ...]
    """The files of a folder that could not be read. A file that is named by itself raises instead."""


def lint(ingester: Ingester, given: str | os.PathLike[str], progress: Progress | None) -> Lint:
    location, linter = locate(given), _Linter(ingester)
    loader = Loader(ingester.new_reader(), linter.ontology.vocabulary, ingester.settings, ingester.known_apis())
    tasks = loader.for_parsing_only(loader.tasks(location))
    apis, unreadable = [], []
    for done, (tracked, read) in enumerate(tasks, 1):
        where = shown(tracked.location)
        try:
            if source := read():
                apis.append(Linted(name=source.manifest.name, source=where, findings=tuple(linter.findings(source))))
        except InvalidSpec as error:
            if not tracked.folder:
                raise
            if optional_kind(Path(tracked.location)):
                finding = Finding(by="router", message=f"It would be passed over. {error.message}")
                apis.append(Linted(name=where, source=where, findings=(finding,)))
            else:
                unreadable.append(rejection(tracked.location, error))
        if progress:
            progress(done, len(tasks))
    if not apis and not unreadable:
        raise empty_folder_error(location)
    return Lint(apis=tuple(apis), unreadable=tuple(unreadable))


class _Linter:
    def __init__(self, ingester: Ingester) -> None:
        self._ingester = ingester
        self.ontology = ontologies.for_onboarding(ingester.home, ingester.catalog.current())
        self._linker = Linker(self.ontology.vocabulary)

    def findings(self, source: Source) -> Iterator[Finding]:
        version = None
        try:
            version = version_builder.build_version(source, self.ontology.vocabulary, self._ingester.settings)
            yield from (Finding(by="router", message=warning) for warning in version.warnings)
        except InvalidManifest as error:
            yield Finding(by="router", message=f"It would not onboard, so the shapes were not applied. {error.message}")
        if not source.is_arazzo and (fault := _first_fault(source.document)):
            yield Finding(by="prance", message=fault)
        if version:
            yield from (Finding(by="shacl", message=message) for message in self._against_shapes(version))

    @cached_property
    def _shapes(self) -> rdflib.Graph:
        """The whole ontology, so that a deployment's own shapes count too."""
        return _graph(ontology.quads(self.ontology.files))

    def _against_shapes(self, version: NewVersion) -> list[str]:
        tagged = preview(version, self._linker, self._ingester.clock.now())
        own = _graph(api_triples(tagged, [tagged.version], self.ontology.vocabulary))
        nodes: Any = list(own.subjects(unique=True))
        try:
            _, report, text = pyshacl.validate(
                own + self._shapes, shacl_graph=self._shapes, inplace=True, focus_nodes=nodes
            )
        except ReportableRuntimeError as error:
            report, text = None, error.message
        if not isinstance(report, rdflib.Graph):
            return [f"The ontology's shapes cannot be applied: {' '.join(text.split())}"]
        operations = (op.listing.operation for op in tagged.operations)
        addresses = {iris.operation_iri(op.id): address_of(op) for op in operations}
        found: dict[str, set[str]] = {}
        for result in report.objects(None, SH.result):
            address = addresses.get(str(report.value(result, SH.focusNode)))
            message = " ".join(sorted(map(str, report.objects(result, SH.resultMessage))))
            found.setdefault(message, set()).update([address] if address else [])
        return sorted(
            f"{first_few(sorted(where))}: {message}" if where else message for message, where in found.items()
        )


def _graph(quads: Iterable[Quad]) -> rdflib.Graph:
    return rdflib.Graph().parse(data=pyoxigraph.serialize(quads, format=RdfFormat.N_TRIPLES), format="nt")


class _InMemoryParser(BaseParser):
    """A prance parser for a parsed document. Prance's own would fetch, and inline every reference."""

    def __init__(self, document: Any) -> None:
        super().__init__(spec_string="{}", lazy=True, backend="openapi-spec-validator")  # type: ignore[no-untyped-call]
        self.specification = document

    def validate(self) -> None:
        self._validate()  # type: ignore[no-untyped-call]


def _first_fault(document: dict[str, Any]) -> str | None:
    """Return the first fault that prance finds in a bundled document. It stops at one."""
    try:
        _InMemoryParser(_without_external_refs(document)).validate()
    except ValidationError as error:
        cause: Any = error.__cause__ or error.__context__ or error
        where = ".".join(map(str, getattr(cause, "absolute_path", ())))
        fault = f"The reference {cause.ref!r} leads nowhere" if hasattr(cause, "ref") else _short(cause)
        return f"`{where}`: {fault}" if where else fault
    except Exception as error:
        # Its backend fails in many ways on documents that the router reads well, and this is only advice.
        return f"The validator could not finish ({type(error).__name__}): {_short(error)}"
    return None


def _short(error: Exception) -> str:
    """Shorten a message in the middle: the validator quotes a whole node, and then says what is wrong with it."""
    text = " ".join(str(getattr(error, "message", error)).split())
    return (
        text if len(text) <= _LONGEST_MESSAGE else f"{text[: _LONGEST_MESSAGE // 2]} … {text[-_LONGEST_MESSAGE // 2 :]}"
    )


def _without_external_refs(node: Any, key: str = "") -> Any:
    """Return a copy that names nothing to fetch. Bundling leaves examples, extensions and schema ids alone."""
    if isinstance(node, list):
        return [_without_external_refs(item) for item in node]
    if not isinstance(node, dict):
        return float(node) if isinstance(node, Decimal) else node
    copy = {
        name: _without_external_refs(value, name) for name, value in node.items() if not _is_external_ref(name, value)
    }
    if key == "discriminator" and isinstance(mapping := copy.get("mapping"), dict):
        copy["mapping"] = {
            tag: target if str(target).startswith("#") else f"#/components/schemas/{target}"
            for tag, target in mapping.items()
        }
    return copy


def _is_external_ref(key: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    is_reference = key in ("$ref", "$dynamicRef") and not value.startswith("#")
    return is_reference or key == "$id" or (key == "id" and ":" in value)
