"""Suggests capability mappings from a spec's names."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from router.catalog.ids import address_of
from router.catalog.versions import bound_name
from router.config.manifest import Provision
from router.ingest.load import manifest_checks, schema_paths
from router.meaning import words
from router.meaning.linker import Linker
from router.meaning.tagging import TaggedApi, TaggedOperation
from router.model.vocabulary import Capability, CapabilityField
from router.openapi import OperationSpec
from router.openapi.shapes import Shapes


@dataclass
class Suggestions:
    """Suggested manifest keys: those for the whole API, and those for an operation by its address."""

    shared: dict[str, Any] = field(default_factory=dict)
    operations: dict[str, dict[str, Any]] = field(default_factory=dict)

    def entry(self, operation: OperationSpec) -> dict[str, Any]:
        return self.operations.setdefault(address_of(operation), {})

    def bindings(self, operation: OperationSpec) -> dict[str, Any]:
        own = self.operations.get(address_of(operation), {})
        return {**self.shared.get("bind", {}), **own.get("bind", {})}


_MAX_DEPTH = 5
_MAX_FIELDS = 300
_AMOUNTS = ("amount", "value")
_TIME_WORDS = frozenset({"date", "time", "timestamp", "datetime", "at", "on"})


@dataclass(frozen=True)
class _ReplyField:
    path: str
    """The field's JMESPath, through the first item of each list."""
    names: tuple[str, ...]
    schema: Any


def suggest_mappings(found: Suggestions, operations: Sequence[OperationSpec], api: TaggedApi, linker: Linker) -> None:
    """Suggest, for each capability, the read that is most about it and has everything that it requires."""
    for capability in linker.vocabulary.capabilities.values():
        candidates = []
        for operation, reading in zip(operations, api.operations, strict=True):
            weight, listed = _weight(reading, capability, linker), reading.listing.operation
            if weight and listed.effect == "read" and not listed.deprecated:
                bind = reading.listing.config.bind | found.bindings(operation)
                if provision := _provision(capability, operation, reading, bind, linker):
                    candidates.append(((weight, len(provision["result"]), -len(operation.path)), operation, provision))
        if candidates:
            _, operation, provision = max(candidates, key=lambda candidate: candidate[0])
            found.entry(operation).setdefault("provides", {})[capability.name] = provision


def _weight(reading: TaggedOperation, capability: Capability, linker: Linker) -> float:
    parent = linker.vocabulary.concepts[capability.name].parent
    return reading.weights.get(capability.name, 0) + reading.weights.get(parent or "", 0) / 4


def _provision(
    capability: Capability, operation: OperationSpec, reading: TaggedOperation, bind: dict[str, Any], linker: Linker
) -> dict[str, Any] | None:
    arguments = _arguments(capability, operation, {bound_name(operation, name) for name in bind}, linker)
    if arguments is None or operation.reply is None:
        return None
    shapes, schema = operation.context.shapes, operation.reply.written_schema
    records = _lists(shapes, schema) if capability.many else [(None, schema)]
    options = [(each, result) for each, record in records if (result := _result(capability, shapes, record, linker))]
    if not options:
        return None
    each, result = max(options, key=lambda option: len(option[1]))
    written = {"arguments": arguments, **({"each": each} if each else {}), "result": result}
    try:
        provides = {capability.name: Provision.model_validate(written)}
    except ValueError:
        return None
    config = reading.listing.config.model_copy(update={"bind": bind, "provides": provides})
    return None if any(manifest_checks.mapping_problems(config, operation, linker.vocabulary)) else written


def _arguments(
    capability: Capability, operation: OperationSpec, bound: set[str | None], linker: Linker
) -> dict[str, str] | None:
    free = [
        param for param in operation.parameters if param.argument not in bound and param.location in ("path", "query")
    ]
    arguments = {}
    for slot in capability.inputs:
        # A name must agree for an optional input: any date would otherwise do for `since`.
        fitting = [param for param in free if _words(param.name) == _words(slot.name)] or [
            param for param in free if slot.required and slot.input_type in linker.input_types(param.name)
        ]
        if fitting:
            chosen = max(fitting, key=lambda param: param.required)
            free.remove(chosen)
            arguments[chosen.argument] = f"{{{slot.name}}}"
        elif slot.required:
            return None
    return arguments


def _lists(shapes: Shapes, schema: Any) -> list[tuple[str | None, Any]]:
    holders = [
        _ReplyField("@", (), schema),
        *(holder for holder in _fields(shapes, schema) if "[0]" not in holder.path),
    ]
    return [
        (holder.path, items)
        for holder in holders
        if (items := schema_paths.items_of(shapes, holder.schema)) is not None
    ]


def _fields(shapes: Shapes, schema: Any) -> list[_ReplyField]:
    def breadth_first() -> Iterator[_ReplyField]:
        pending = [_ReplyField("", (), schema)]
        for holder in pending:
            items = schema_paths.items_of(shapes, holder.schema)
            path = holder.path if items is None else f"{holder.path}[0]"
            for name, child in shapes.members(holder.schema if items is None else items).items():
                key = name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else json.dumps(name)
                member = _ReplyField(f"{path}.{key}".lstrip("."), (*holder.names, name), child)
                yield member
                if len(member.names) < _MAX_DEPTH:
                    pending.append(member)

    return list(islice(breadth_first(), _MAX_FIELDS))


def _result(capability: Capability, shapes: Shapes, schema: Any, linker: Linker) -> dict[str, str] | None:
    free = [
        leaf for leaf in _fields(shapes, schema) if schema_paths.kinds_of(shapes, leaf.schema) <= {"a single value"}
    ]
    result = {}
    for slot in capability.fields:
        scored = [(score, leaf) for leaf in free if (score := _score(slot, leaf, shapes, linker))]
        if scored:
            _, best = max(scored, key=lambda pair: pair[0] - len(pair[1].names) / 2)
            free.remove(best)
            result[slot.name] = best.path
        elif slot.required:
            return None
    return result


def _score(slot: CapabilityField, field: _ReplyField, shapes: Shapes, linker: Linker) -> int:
    shape, name = shapes.of(field.schema), field.names[-1]
    wanted, own = _words(slot.name), _words(name)
    if own == wanted:
        return 5
    numeric = bool({"number", "integer"} & set(shape.types))
    if slot.datatype in ("decimal", "integer") and not (numeric or own & set(_AMOUNTS)):
        return 0
    if slot.datatype in ("date", "dateTime"):
        dated = str(shape.keywords.get("format")).startswith("date") or own & _TIME_WORDS
        return (3 if own & wanted - _TIME_WORDS else 1) if dated else 0
    if slot.input_type in linker.input_types(name) or (slot.name.endswith("_id") and own == {"id"}):
        return 4
    if wanted <= own:
        return 3
    if wanted <= _words(" ".join(field.names)) and slot.datatype != "string" and own <= wanted | set(_AMOUNTS):
        return 2
    # Fields such as `c` and `pc` say what they are only in a few words of description.
    described = _words(str(shape.keywords.get("description", ""))[:200])
    if len(name) > 2 or not wanted <= described:
        return 0
    return 2 if "current" in described or len(described) <= len(wanted) + 1 else 1


def _words(text: str) -> set[str]:
    return set(map(words.singular, words.split(text)))
