"""Advice on a source: the router's own warnings, prance's validation, and the ontology's SHACL shapes."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import pyoxigraph
import pyshacl
import rdflib
from prance import BaseParser, ValidationError
from pyoxigraph import Quad, RdfFormat
from pyshacl.errors import ReportableRuntimeError
from rdflib.namespace import SH

from router.catalog.writing import NewVersion
from router.graph import ontology
from router.graph.triples import api_triples
from router.ingest.authoring.manifest_draft import preview
from router.ingest.load import ontologies, version_builder
from router.ingest.load.loader import Loader
from router.ingest.load.reader import locate, shown
from router.ingest.load.sources import Source
from router.ingest.publish.onboarding import Ingester
from router.meaning.linker import Linker
from router.model import iris
from router.model.errors import InvalidManifest, InvalidSpec
from router.model.results import Progress, Rejected

_NAMED = 3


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
    """Files of a folder. A file that is named by itself raises instead."""


def lint(ingester: Ingester, given: str | os.PathLike[str], progress: Progress | None = None) -> Lint:
    location, linter = locate(given), _Linter(ingester)
    units = Loader(ingester.new_reader(), linter.ontology.vocabulary, ingester.settings).units(location)
    apis, unreadable = [], []
    for done, (tracked, read) in enumerate(units, 1):
        where = shown(tracked.location)
        try:
            if source := read():
                apis.append(Linted(name=source.manifest.name, source=where, findings=tuple(linter.findings(source))))
        except InvalidSpec as error:
            if not tracked.folder:
                raise
            unreadable.append(Rejected(source=where, code=error.code, message=error.message, hint=error.hint))
        if progress:
            progress(done, len(units))
    if not apis and not unreadable:
        hint = "Name a folder with .json, .yaml or .yml specs."
        raise InvalidSpec(f"{shown(location)} holds no spec or manifest.", hint=hint)
    return Lint(apis=tuple(apis), unreadable=tuple(unreadable))


class _Linter:
    def __init__(self, ingester: Ingester) -> None:
        self._ingester = ingester
        self.ontology = ontologies.for_onboarding(ingester.home, ingester.catalog.current())
        self._linker = Linker(self.ontology.vocabulary)

    def findings(self, source: Source) -> Iterator[Finding]:
        draft = None
        try:
            draft = version_builder.build_version(source, self.ontology.vocabulary, self._ingester.settings)
            yield from (Finding(by="router", message=warning) for warning in draft.warnings)
        except InvalidManifest as error:
            yield Finding(by="router", message=f"It would not onboard, so the shapes were not applied. {error.message}")
        if fault := first_fault(source.document):
            yield Finding(by="prance", message=fault)
        if draft:
            yield from (Finding(by="shacl", message=message) for message in self._against_shapes(draft))

    @cached_property
    def _shapes(self) -> rdflib.Graph:
        """The whole ontology, so that a deployment's own shapes count too."""
        return _graph(ontology.quads(self.ontology.files))

    def _against_shapes(self, draft: NewVersion) -> list[str]:
        reading = preview(draft, self._linker, self._ingester.clock.now())
        own = _graph(api_triples(reading, [reading.version], self.ontology.vocabulary))
        nodes: Any = list(own.subjects(unique=True))
        try:
            _, report, text = pyshacl.validate(
                own + self._shapes, shacl_graph=self._shapes, inplace=True, focus_nodes=nodes
            )
        except ReportableRuntimeError as error:
            report, text = None, error.message
        if not isinstance(report, rdflib.Graph):
            return [f"The ontology's shapes cannot be applied: {' '.join(text.split())}"]
        operations = (one.listing.operation for one in reading.operations)
        addresses = {iris.operation_iri(one.id): f"{one.method} {one.path}" for one in operations}
        found: dict[str, set[str]] = {}
        for result in report.objects(None, SH.result):
            address = addresses.get(str(report.value(result, SH.focusNode)))
            message = " ".join(sorted(map(str, report.objects(result, SH.resultMessage))))
            found.setdefault(message, set()).update([address] if address else [])
        return sorted(_at(sorted(where)) + message for message, where in found.items())


def _at(addresses: list[str]) -> str:
    more = f" and {len(addresses) - _NAMED} more" if len(addresses) > _NAMED else ""
    return f"{', '.join(addresses[:_NAMED])}{more}: " if addresses else ""


def _graph(quads: Iterable[Quad]) -> rdflib.Graph:
    return rdflib.Graph().parse(data=pyoxigraph.serialize(quads, format=RdfFormat.N_TRIPLES), format="nt")


_LONGEST = 300


class _InMemory(BaseParser):
    """Takes a parsed document. Prance's own reading fetches, and its resolving parser inlines every reference."""

    def __init__(self, document: Any) -> None:
        super().__init__(spec_string="{}", lazy=True, backend="openapi-spec-validator")  # type: ignore[no-untyped-call]
        self.specification = document

    def validate(self) -> None:
        self._validate()  # type: ignore[no-untyped-call]


def first_fault(document: dict[str, Any]) -> str | None:
    """Prance stops at the first."""
    try:
        _InMemory(_closed(document)).validate()
    except ValidationError as error:
        cause: Any = error.__cause__ or error.__context__ or error
        where = ".".join(map(str, getattr(cause, "absolute_path", ())))
        said = f"The reference {cause.ref!r} leads nowhere" if hasattr(cause, "ref") else _short(cause)
        return f"`{where}`: {said}" if where else said
    except Exception as error:
        # Its backend fails in many ways on documents that the router reads well, and this is only advice.
        return f"The validator could not finish ({type(error).__name__}): {_short(error)}"
    return None


def _short(error: Exception) -> str:
    """The middle goes: the validator quotes a whole node, and then says what is wrong with it."""
    text = " ".join(str(getattr(error, "message", error)).split())
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]} … {text[-_LONGEST // 2 :]}"


def _closed(node: Any, key: str = "") -> Any:
    """A copy that names nothing to fetch. Bundling leaves examples, extensions and schemas' own ids as they are."""
    if isinstance(node, list):
        return [_closed(item) for item in node]
    if not isinstance(node, dict):
        return float(node) if isinstance(node, Decimal) else node
    copy = {name: _closed(value, name) for name, value in node.items() if not _leads_out(name, value)}
    if key == "discriminator" and isinstance(mapping := copy.get("mapping"), dict):
        copy["mapping"] = {
            tag: target if str(target).startswith("#") else f"#/components/schemas/{target}"
            for tag, target in mapping.items()
        }
    return copy


def _leads_out(key: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    is_reference = key in ("$ref", "$dynamicRef") and not value.startswith("#")
    return is_reference or key == "$id" or (key == "id" and ":" in value)
