"""A pack: what an open standard says about its operations, as YAML. docs/reference/packs.md describes each key."""

import hashlib
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError

from router.config import templates
from router.config.manifest import Fact, Pagination
from router.config.settings import NO_PACKS
from router.exact import paths
from router.model.errors import InvalidManifest, InvalidSpec, did_you_mean
from router.model.results import Effect
from router.model.strict import Expression, Many, StrictModel, explain_errors
from router.model.units import DurationText
from router.model.vocabulary import Capability, Vocabulary
from router.openapi.document import parse_document

_SHIPPED = Path(__file__).parent / "standards"
_SUFFIXES = (".yaml", ".yml", ".json")
_HINT = "Correct the pack, or take it out of its folder. docs/reference/packs.md describes the format."


def _address(text: str) -> str:
    if not re.fullmatch(r"(GET|PUT|POST|DELETE|PATCH|HEAD|OPTIONS|QUERY) (/[^/\s]+)+", text):
        raise ValueError("write a method and the end of a path, such as `GET /accounts/{id}/balances`")
    return text


def _bindings(bind: dict[str, Any]) -> dict[str, Any]:
    for name in templates.placeholders(bind):
        if not name.startswith(("caller.", "operation.x-")):
            raise ValueError(f"`{{{name}}}` is unknown; there are caller.NAME, operation.x-NAME, uuid, today and now")
    return bind


def _not_empty(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """Pydantic's own `min_length` would also report a list whose only item is faulty."""
    if not items:
        raise ValueError("give at least one")
    return items


_NOT_EMPTY = AfterValidator(_not_empty)
Alternatives = Annotated[Many[Expression], _NOT_EMPTY]
"""Expressions in order of preference. Those whose fields a spec declares are joined by `||`."""
Bindings = Annotated[dict[str, Any], AfterValidator(_bindings)]


class PackMapping(StrictModel):
    """A manifest's `provides` entry, written so that it can be cut down to what one bank publishes."""

    arguments: dict[str, Any] = Field(default_factory=dict)
    each: Many[Expression] = ()
    """The first whose fields a spec declares is taken."""
    record: Many[Expression] = ()
    """Likewise, for a capability that returns one record, the part of the reply that `result` reads."""
    result: dict[str, Alternatives]

    def inputs_used(self) -> set[str]:
        expressions = chain(self.each, self.record, *self.result.values())
        return set(templates.placeholders(self.arguments)).union(*map(paths.inputs_used, expressions))


class PackOperation(StrictModel):
    """How to recognise one of a standard's operations, and the manifest entries that then hold for it."""

    match: Annotated[Many[Annotated[str, AfterValidator(_address)]], _NOT_EMPTY]
    fields: Annotated[Many[Expression], _NOT_EMPTY]
    """What the reply must declare, or the request, for a path that begins with `body`."""
    codes: dict[Expression, Many[str]] = Field(default_factory=dict)
    """By field, values of which its `enum`, if it has one, must hold at least one."""
    distinctive: bool = True
    """False for a shape so common that it counts only beside a distinctive operation of the same pack."""
    effect: Effect | None = None
    delivers: Many[str] = ()
    bind: Bindings = Field(default_factory=dict)
    idempotency_header: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_.-]+$")
    idempotency_window: DurationText | None = None
    pagination: Pagination | None = None
    facts: dict[str, Many[Fact]] = Field(default_factory=dict)
    """Of each list, the first whose fields a spec declares is taken."""
    provides: dict[str, PackMapping] = Field(default_factory=dict)


class Pack(StrictModel):
    """One standard."""

    name: str = Field(min_length=1, max_length=100)
    bind: Bindings = Field(default_factory=dict)
    operations: Annotated[Many[PackOperation], _NOT_EMPTY]
    workflows: Many[dict[str, Any]] = ()
    """Arazzo workflows whose steps name the ends of paths. They are checked when they are onboarded for an API."""


def load_packs(setting: str, vocabulary: Vocabulary) -> list[Pack]:
    """Return the packs in the folder that `ingest.packs` names, and then the shipped ones that they do not replace.

    Raises InvalidManifest for a pack that cannot be used.
    """
    if setting == NO_PACKS:
        return []
    own = []
    for file in _files(Path(setting)):
        own.append(pack := _read(file))
        if problems := list(_ontology_problems(pack, vocabulary)):
            raise InvalidManifest(f"The pack {file}: {' '.join(problems[:8])}", hint=_HINT)
    replaced = {pack.name for pack in own}
    return own + [pack for pack in _shipped() if pack.name not in replaced]


def packs_fingerprint(setting: str) -> str:
    """Return a hash that changes with a deployment's own packs, so that a sync knows to infer again."""
    if setting == NO_PACKS:
        return NO_PACKS
    try:
        return hashlib.sha256(b"\0".join(file.read_bytes() for file in _files(Path(setting)))).hexdigest()
    except (OSError, InvalidManifest):
        # The sync then loads the packs, which reports the cause for each API that needs them.
        return "unreadable"


@lru_cache(maxsize=1)
def _shipped() -> list[Pack]:
    return [_read(file) for file in _files(_SHIPPED)]


def _files(folder: Path) -> list[Path]:
    try:
        files = sorted(folder.iterdir()) if folder.exists() else []
    except OSError as error:
        raise InvalidManifest(
            f"The folder of packs {folder} cannot be read: {error.strerror}.", hint="Correct `ingest.packs`."
        ) from None
    return [file for file in files if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")]


def _read(file: Path) -> Pack:
    try:
        return _parse(file.read_bytes(), f"The pack {file}")
    except OSError as error:
        raise InvalidManifest(f"The pack {file} cannot be read: {error.strerror}.", hint=_HINT) from None


@lru_cache(maxsize=256)
def _parse(content: bytes, source: str) -> Pack:
    try:
        document = parse_document(content, source, strict=True)
        if not isinstance(document, dict):
            raise InvalidManifest(f"{source} must be a mapping with `name` and `operations`.", hint=_HINT)
        return Pack.model_validate(document)
    except InvalidSpec as error:
        raise InvalidManifest(error.message, hint=_HINT) from None
    except ValidationError as error:
        raise InvalidManifest(f"{source}: {explain_errors(error, Pack)}", hint=_HINT) from None


def _ontology_problems(pack: Pack, vocabulary: Vocabulary) -> Iterator[str]:
    for operation in pack.operations:
        where = f"`{operation.match[0]}`"
        for name in operation.delivers:
            if not vocabulary.concept(name, "type"):
                near = did_you_mean(name, vocabulary.names("type"))
                yield f"{where} delivers `{name}`, which is not in the ontology.{near}"
        for name, mapping in operation.provides.items():
            yield from (f"{where} provides {name}: {found}" for found in _mapping_problems(name, mapping, vocabulary))


def _mapping_problems(name: str, mapping: PackMapping, vocabulary: Vocabulary) -> Iterator[str]:
    capability = vocabulary.capability(name)
    if capability is None:
        yield f"the ontology has no such capability.{did_you_mean(name, vocabulary.capabilities)}"
        return
    inputs = [slot.name for slot in capability.inputs]
    try:
        for used in sorted(mapping.inputs_used() - set(inputs)):
            yield f"`{used}` is not one of its inputs ({', '.join(inputs)})."
    except ValueError as error:
        yield f"{error}."
    yield from result_problems(capability, mapping.result, has_each=bool(mapping.each))
    if mapping.record and capability.many:
        yield "`record` is for capabilities that return one record, and this one returns a list."


def result_problems(capability: Capability, mapped: Collection[str], *, has_each: bool) -> Iterator[str]:
    """Yield the ways in which a mapping's `result` and `each`, in a pack or a manifest, do not fit its capability."""
    fields = [slot.name for slot in capability.fields]
    for field in sorted(set(mapped) - set(fields)):
        yield f"`{field}` is not one of its result fields ({', '.join(fields)})."
    for slot in capability.fields:
        if slot.required and slot.name not in mapped:
            yield f"`result` must map `{slot.name}`."
    if has_each and not capability.many:
        yield "`each` is for capabilities that return a list, and this one returns one record."
