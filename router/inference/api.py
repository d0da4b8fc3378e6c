"""What every rule of inference reads, and what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from router.catalog import ids
from router.config.manifest import Manifest
from router.formats import OPENAPI, format_of
from router.inference.fields import Field
from router.inference.pack_files import Pack
from router.model.vocabulary import Vocabulary
from router.openapi import OperationSpec, Spec

WHOLE_API = ""
"""The address of an entry that holds for every operation."""
READING_METHODS = ("GET", "HEAD", "OPTIONS", "QUERY")


@dataclass(frozen=True)
class Inferred:
    """One manifest entry that was worked out from a spec."""

    address: str
    """The operation as `METHOD path`, or WHOLE_API."""
    key: str
    """A manifest key such as `pagination`, or a key and one of its members, such as `needs.body.Data.ConsentId`."""
    value: Any
    """Plain data, as a person would write it in a manifest."""
    evidence: str
    """A sentence that tells a reviewer what in the spec this rests on."""

    def as_written(self) -> dict[str, Any]:
        """Return the entry as the keys of a manifest."""
        name, _, member = self.key.partition(".")
        return {name: {member: self.value} if member else self.value}


def discard(entries: dict[str, dict[str, Any]], address: str, key: str) -> None:
    """Remove one entry from a manifest's keys by address, with whatever that leaves empty."""
    name, _, member = key.partition(".")
    keys = entries[address]
    if member:
        keys[name].pop(member)
    if not member or not keys[name]:
        del keys[name]
    if not keys and address != WHOLE_API:
        del entries[address]


class Api:
    """A spec, with its manifest as it has been written and inferred so far."""

    def __init__(
        self,
        spec: Spec,
        operations: Sequence[OperationSpec],
        written: Manifest,
        vocabulary: Vocabulary,
        packs: Sequence[Pack] = (),
    ):
        self.spec = spec
        self.operations = {ids.address_of(operation): operation for operation in operations}
        """By address, in the document's order."""
        self.written = written
        self.vocabulary = vocabulary
        self.packs = packs
        self.entries: dict[str, dict[str, Any]] = {WHOLE_API: written.written()}
        """By address, the manifest's keys as plain data."""
        self.entries |= self.entries[WHOLE_API].pop("operations", {})
        self.evidence: dict[str, dict[str, str]] = {}
        self._roots: dict[tuple[str, int], Field] = {}

    @cached_property
    def names(self) -> Mapping[str, str]:
        """By address, the name by which `needs` refers to an operation."""
        identities = [ids.identity_of(operation) for operation in self.operations.values()]
        return dict(zip(self.operations, ids.first_names(identities), strict=True))

    def reply(self, operation: OperationSpec) -> Field:
        """Return the root of an operation's successful reply. Operations with one schema share one tree."""
        return self._root(operation.reply and operation.reply.written_schema, "")

    def default_reply(self, operation: OperationSpec) -> Field:
        """Return the part of the reply that a call gets when it names no fields."""
        only = format_of(operation).default_fields(operation)
        if only is None or not operation.reply:
            return self.reply(operation)
        return Field(operation.context.shapes, operation.reply.written_schema, only=only)

    def body(self, operation: OperationSpec) -> Field:
        """Return the root of an operation's request body, whose paths begin with `body`."""
        return self._root(operation.body and operation.body.written_schema, "body")

    def payload(self, operation: OperationSpec) -> Field | None:
        """Return the root of what a write sends: its body, or in another format all its arguments."""
        if format_of(operation) is OPENAPI:
            return self.body(operation) if operation.body else None
        named = {one.name: one for one in operation.parameters if one.argument == one.name}
        arguments = {
            name: {"allOf": [one.written_schema], "description": one.description} for name, one in named.items()
        }
        return self._root({"type": "object", "properties": arguments}, "")

    def value(self, address: str, key: str) -> Any:
        """Return what the manifest says so far under a key, for this operation or else for the whole API."""
        name, _, member = key.partition(".")
        for entry in (self.entries.get(address, {}), self.entries[WHOLE_API]):
            found = entry.get(name, {}).get(member) if member else entry.get(name)
            if found is not None:
                return found
        return None

    def reads(self, address: str) -> bool:
        """Say whether an operation changes nothing, by its `effect` so far or else by its method."""
        effect = self.value(address, "effect")
        return effect == "read" if effect else self.operations[address].method in READING_METHODS

    def is_open(self, address: str, key: str) -> bool:
        """Say whether an entry may be inferred: nothing gives it yet, and `not_inferred` does not name it."""
        levels = (self.entries.get(address, {}), self.entries[WHOLE_API])
        switched_off = {name for entry in levels for name in entry.get("not_inferred", ())}
        return switched_off.isdisjoint((key, key.partition(".")[0])) and self.value(address, key) is None

    def add(self, inferred: Inferred) -> None:
        """Take an entry into the manifest, if its place is open."""
        if not self.is_open(inferred.address, inferred.key):
            return
        name, _, member = inferred.key.partition(".")
        entry = self.entries.setdefault(inferred.address, {})
        entry[name] = {**entry.get(name, {}), member: inferred.value} if member else inferred.value
        self.evidence.setdefault(inferred.address, {})[inferred.key] = inferred.evidence

    def remove(self, inferred: Inferred) -> None:
        """Take out an entry that was added."""
        discard(self.entries, inferred.address, inferred.key)
        del self.evidence[inferred.address][inferred.key]
        if not self.evidence[inferred.address]:
            del self.evidence[inferred.address]

    def _root(self, schema: Any, name: str) -> Field:
        shapes = self.spec.context.shapes
        key = name, id(shapes.of(schema)) if schema else 0
        if key not in self._roots:
            self._roots[key] = Field(shapes, schema, name)
        return self._roots[key]
