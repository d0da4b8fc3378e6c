"""Infers `needs`: which field of which reply gives each identifier that an operation requires.

An identifier belongs to a collection. The path says which for a placeholder, and the name says which for a query
parameter or a field of the body. Its sources are the read that lists that collection and the write that adds to it.
Only where there is neither does a reply that merely mentions the identifier serve.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from router.inference.api import Api, Inferred
from router.inference.fields import Field
from router.inference.needs_fields import (
    IDS,
    Identifier,
    identifier_in,
    identifier_of,
    may_identify,
    mentions,
    names_same_thing,
    own_key,
)
from router.inference.needs_paths import CREATING_VERBS, LISTING_VERBS, Collection, noun_of, read_path
from router.meaning.producers import FREE_TEXT
from router.meaning.words import Words, words_of
from router.openapi import OperationSpec
from router.openapi.shapes import Shape

_ROLE_WORDS = "source from origin original originating instructing debtor payer funding parent related linked default"
_ROLES = frozenset(_ROLE_WORDS.split())
"""Words that say what part a thing plays. A payee's are left out, since a plan must not guess whom to pay."""
_PAYEES = frozenset(["to", "destination", "target", "creditor", "payee", "beneficiary", "recipient", "counterparty"])
_CALLERS_OWN = frozenset(["request", "correlation", "idempotency", "trace", "external", "client", "reference", "tax"])
"""Things whose identifier the caller makes up or has from elsewhere."""
_DEEPEST_IN_BODY = 3
_MOST_COMPARED = 20


@dataclass(frozen=True)
class _Argument:
    """A required argument that may be an identifier."""

    name: str
    identifier: Identifier
    shape: Shape
    description: str
    is_list: bool = False
    collection: Collection | None = None
    """The collection that its place in the path points to."""


@dataclass(frozen=True)
class _Source:
    address: str
    field: Field
    role: str
    """What the operation does with the things, as a verb for the evidence."""


def infer_needs(api: Api) -> Iterator[Inferred]:
    """Give each required identifier its sources, unless the manifest or an OpenAPI link already supplies it."""
    sources = _Sources(api)
    linked = _linked_arguments(api)
    for address, operation in api.operations.items():
        for argument in sources.arguments(address):
            name = argument.name
            is_linked = (address, name) in linked or (operation.operation_id, name) in linked
            if is_linked or _is_supplied(api, address, name):
                continue
            found = [source for source in sources.of(address, argument) if _can_fill(argument, source.field)]
            if found:
                entries = [_entry(api, argument, source) for source in found]
                evidence = ", and ".join(f"{one.address} {one.role} `{one.field.path}`" for one in found)
                yield Inferred(address, f"needs.{name}", entries, f"`{name}` is required, and {evidence}.")


def _linked_arguments(api: Api) -> set[tuple[str | None, str]]:
    """Return the arguments that links feed, each with its operation's id or address."""
    return {
        (link.operation_id or f"{link.method} {link.path}", name.removeprefix("path.").removeprefix("query."))
        for operation in api.operations.values()
        for link in operation.links
        for name in link.parameters
    }


def _is_supplied(api: Api, address: str, name: str) -> bool:
    spellings = (name, "body") if name.startswith("body.") else (name, f"path.{name}", f"query.{name}")
    return any(api.value(address, f"{key}.{spelled}") is not None for key in ("bind", "needs") for spelled in spellings)


def _can_fill(argument: _Argument, field: Field) -> bool:
    return not argument.is_list or field.path.count("[]") == 1


def _entry(api: Api, argument: _Argument, source: _Source) -> dict[str, Any]:
    entry: dict[str, Any] = {"source": api.names[source.address], "value": source.field.path}
    if argument.is_list:
        # A plan makes a call for each value of `[]`, but hands a slice over whole.
        entry["value"] = source.field.path.replace("[]", "[:]")
    elif "[]" in source.field.path and _searches(api.operations[source.address]):
        entry["one"] = True
    return entry


def _searches(operation: OperationSpec) -> bool:
    """Say whether an operation looks up free text, so that its results are alternative matches."""
    return any(
        parameter.required and parameter.location == "query" and "".join(words_of(parameter.name)) in FREE_TEXT
        for parameter in operation.parameters
    )


class _Sources:
    """An API's operations by the collections that they list or add to."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._paths = {address: read_path(operation.path) for address, operation in api.operations.items()}
        self._arguments: dict[str, list[_Argument]] = {}
        self._keys: dict[tuple[Any, ...], Field | None] = {}
        self._operations: dict[Collection, list[str]] = defaultdict(list)
        self._addressed: dict[str, set[Collection]] = defaultdict(set)
        """By the last word of their noun, the collections whose things have paths of their own."""
        self._collections: dict[str, list[Collection]] = defaultdict(list)
        """By the last word of their noun, the collections that an operation lists or adds to."""
        for address, path in self._paths.items():
            for collection in path.placeholders.values():
                if noun := noun_of(collection):
                    self._addressed[noun[-1]].add(collection)
            if self._role(address):
                self._operations[path.collection].append(address)
        for collection in sorted(self._operations, key=len):
            if noun := noun_of(collection):
                self._collections[noun[-1]].append(collection)

    def arguments(self, address: str) -> list[_Argument]:
        if address not in self._arguments:
            self._arguments[address] = [*self._parameters(address), *self._body_fields(address)]
        return self._arguments[address]

    def of(self, address: str, argument: _Argument) -> list[_Source]:
        """Return the best read that gives an argument, and the best write."""
        found = []
        if argument.collection is not None:
            found = self._in_collection(argument.collection, address, argument)
            found += self._in_parent(argument.collection, address, argument)
        if not found and (own := self._as_own_key(address, argument)):
            # `/statements/{reportId}` may take a statement's id or a report's. If both exist, neither is chosen.
            found = [] if argument.identifier.thing[-1] in self._collections else own
        elif (wanted := self._fully_named(argument)) and not any(self._api.reads(one.address) for one in found):
            found += self._by_name(wanted, address, argument, may_mention=not found)
        reads = [source for source in found if self._api.reads(source.address)]
        return reads[:1] + [source for source in found if source not in reads][:1]

    def _role(self, address: str) -> str:
        verb = self._paths[address].verb
        if self._api.operations[address].method in ("HEAD", "OPTIONS", "DELETE", "PATCH"):
            return ""
        if self._api.reads(address) or verb in LISTING_VERBS:
            return "lists them with"
        return "creates one and returns" if not verb or verb in CREATING_VERBS else ""

    def _parameters(self, address: str) -> Iterator[_Argument]:
        path, shapes = self._paths[address], self._api.spec.context.shapes
        for parameter in self._api.operations[address].parameters:
            if not parameter.required or parameter.location not in ("path", "query"):
                continue
            value = Field(shapes, parameter.written_schema or dict(parameter.schema))
            identifier = identifier_in(parameter.name)
            if parameter.location == "path":
                collection = path.placeholders.get(parameter.name)
                if (noun := noun_of(collection or ())) and identifier.words == ("".join(noun) + "id",):
                    identifier = Identifier(noun, "id")
            else:
                collection = self._own_collection(address, identifier)
            if may_identify(value.shape) and (collection is not None or identifier.key):
                description = parameter.description
                yield _Argument(parameter.argument, identifier, value.shape, description, value.is_list, collection)

    def _body_fields(self, address: str) -> Iterator[_Argument]:
        """Yield the identifiers that every valid body has. A plan cannot fill one inside a list of objects."""
        holders = [self._api.body(self._api.operations[address])]
        for holder in holders:
            if holder.is_list or holder.depth >= _DEEPEST_IN_BODY or not holder.shape.required:
                continue
            for field in holder.children.values():
                if not field.is_required or field.shape.flag("readOnly") or '"' in field.path:
                    continue
                if field.shape.properties:
                    if _PAYEES.isdisjoint(field.words):
                        holders.append(field)
                elif argument := self._body_field(address, holder, field):
                    yield argument

    def _body_field(self, address: str, holder: Field, field: Field) -> _Argument | None:
        identifier = identifier_of(field)
        if not identifier.thing and holder.parent and holder.words != ("data",):
            identifier = Identifier(holder.words, identifier.key)
        if identifier.key not in IDS or not may_identify(field.shape):
            return None
        path = self._paths[address]
        is_own = not identifier.thing or identifier.thing == noun_of(path.collection)[-len(identifier.thing) :]
        adds = self._api.operations[address].method == "POST" and self._role(address).startswith("creates")
        if (is_own and adds) or (identifier.thing and identifier.thing[0] in _CALLERS_OWN | _PAYEES - {"payee"}):
            return None
        collection = self._own_collection(address, identifier)
        name = field.path.removesuffix("[]")
        return _Argument(name, identifier, field.shape, field.description, field.is_list, collection)

    def _own_collection(self, address: str, identifier: Identifier) -> Collection | None:
        """Return the operation's own collection, if an argument outside its path picks one thing from that."""
        path = self._paths[address]
        noun = noun_of(path.collection)
        is_own = identifier.key in IDS and identifier.thing in ((), noun)
        return path.collection if noun and (is_own or identifier.words == path.by) else None

    def _fully_named(self, argument: _Argument) -> Identifier | None:
        """Return the name by which other operations know an argument: `orderId` for the `id` of `/orders/{id}`."""
        identifier, noun = argument.identifier, noun_of(argument.collection or ())
        if noun and (not identifier.thing or identifier.thing == noun[-len(identifier.thing) :]):
            return Identifier(noun, identifier.key or "id") if identifier.key or identifier.thing == noun else None
        return identifier if identifier.thing and identifier.key else None

    def _in_collection(self, collection: Collection, consumer: str, argument: _Argument) -> list[_Source]:
        noun, found = noun_of(collection), []
        for address in self._operations.get(collection, ())[:_MOST_COMPARED]:
            if self._may_feed(address, consumer, argument) and (field := self._key(address, noun, argument)):
                found.append(_Source(address, field, self._role(address)))
        return sorted(found, key=self._sort_key)

    def _as_own_key(self, consumer: str, argument: _Argument) -> list[_Source]:
        """Find sources for a placeholder that is named after something other than the collection before it."""
        collection, identifier = argument.collection or (), argument.identifier
        noun = noun_of(collection)
        if not (noun and identifier.thing and identifier.key in IDS) or names_same_thing(identifier.thing, noun):
            return []
        return self._in_collection(collection, consumer, _renamed(argument, Identifier(noun, identifier.key)))

    def _in_parent(self, collection: Collection, consumer: str, argument: _Argument) -> list[_Source]:
        """Find the things of `/orders/{id}/lines` in the reply of `/orders/{id}`."""
        noun = noun_of(collection)
        if not noun or len(collection) < 2 or collection[-2]:
            return []
        for address in self._operations.get(collection[:-1], ())[:_MOST_COMPARED]:
            if self._api.reads(address) and self._may_feed(address, consumer, argument):
                for inner in self._api.default_reply(self._api.operations[address]).walk(max_depth=2):
                    if inner.is_list and inner.words == noun and (field := self._key_in(inner, noun, argument)):
                        return [_Source(address, field, "lists them with")]
        return []

    def _by_name(self, wanted: Identifier, consumer: str, argument: _Argument, *, may_mention: bool) -> list[_Source]:
        """Find sources by the thing that a name speaks of. Whatever gives `accountId` serves `sourceAccountId`."""
        while True:
            found = [
                source
                for collection in self._collections_of(wanted.thing, consumer, argument)
                for source in self._in_collection(collection, consumer, _renamed(argument, wanted))
            ]
            if not found and may_mention:
                found = self._mentioning(wanted, consumer, argument)
            if found or len(wanted.thing) < 2 or wanted.thing[0] not in _ROLES:
                return found
            wanted = Identifier(wanted.thing[1:], wanted.key)

    def _collections_of(self, thing: Words, consumer: str, argument: _Argument) -> list[Collection]:
        """Return the collections that hold a thing, or none if its name stands for several kinds."""
        path = self._paths[consumer]
        named = self._collections.get(thing[-1], [])[: 10 * _MOST_COMPARED]
        # A consent that `/domestic-payments` asks for is a domestic payment consent, if there is such a thing.
        for noun in (*((*context, *thing) for context in reversed(path.collection) if context), thing):
            if fitting := [one for one in named if noun in (one[-1], sum(one[-2:], ()))]:
                break
        else:
            fitting = [one for one in named if one[-1][-len(thing) :] == thing]
            if len({one[-1] for one in fitting}) > 1 or (fitting and noun_of(argument.collection or ()) == thing):
                return []
        if not fitting:
            return []
        addressed = [one for one in fitting if one in self._addressed.get(thing[-1], ())]
        if argument.collection is not None and noun_of(argument.collection) == fitting[0][-1]:
            others = [one for one in addressed if one != argument.collection]
            # The things under one parent are not those under another.
            if () in argument.collection or others:
                return []
        elif len(addressed) > 1 or (not addressed and len(fitting) > 1):
            return _nearest(addressed or fitting, path.collection)
        nested = [one for one in fitting if one not in addressed and () in one]
        return (addressed + nested or fitting)[:_MOST_COMPARED]

    def _mentioning(self, wanted: Identifier, consumer: str, argument: _Argument) -> list[_Source]:
        kinds = self._addressed.get(wanted.thing[-1], ())
        if wanted.key not in IDS and not noun_of(argument.collection or ()):
            return []
        if len(kinds) > _MOST_COMPARED or sum(one[-1][-len(wanted.thing) :] == wanted.thing for one in kinds) > 1:
            return []
        offered = self._mentions.get(wanted, ())[:_MOST_COMPARED]
        found = [source for source in offered if self._may_feed(source.address, consumer, _renamed(argument, wanted))]
        return [source for source in found if not self._is_action(source.address)] or found

    def _is_action(self, address: str) -> bool:
        """Say whether a write, such as `/users/disable`, makes nothing that has a path of its own."""
        collection = self._paths[address].collection
        kinds = self._addressed.get("".join(noun_of(collection)[-1:]), ())
        return not self._api.reads(address) and collection not in kinds

    @cached_property
    def _mentions(self) -> dict[Identifier, list[_Source]]:
        found: dict[Identifier, list[_Source]] = defaultdict(list)
        by_reply: dict[tuple[Field, Words], dict[Identifier, Field]] = {}
        for collection, addresses in self._operations.items():
            noun = next((words for words in reversed(collection) if words), ())
            for address in addresses:
                reply = self._api.default_reply(self._api.operations[address])
                if (reply, noun) not in by_reply:
                    by_reply[reply, noun] = dict(reversed(list(mentions(reply, noun))))
                for identifier, field in by_reply[reply, noun].items():
                    found[identifier].append(_Source(address, field, "returns"))
        return {name: sorted(sources, key=self._sort_key) for name, sources in found.items()}

    def _key(self, address: str, noun: Words, argument: _Argument) -> Field | None:
        return self._key_in(self._api.default_reply(self._api.operations[address]), noun, argument)

    def _key_in(self, reply: Field, noun: Words, argument: _Argument) -> Field | None:
        description = "" if argument.identifier.key else argument.description
        question = reply, noun, argument.identifier, tuple(argument.shape.types), description
        if question not in self._keys:
            self._keys[question] = own_key(reply, noun, argument.identifier, argument.shape, description)
        return self._keys[question]

    def _may_feed(self, source: str, consumer: str, argument: _Argument) -> bool:
        """An operation that itself requires the identifier can only repeat it."""
        if source == consumer:
            return False
        wanted = self._fully_named(argument) or argument.identifier
        return all((self._fully_named(own) or own.identifier) != wanted for own in self.arguments(source))

    def _sort_key(self, source: _Source) -> tuple[Any, ...]:
        """Sort first the sources that are current, ask for least and give a list."""
        operation = self._api.operations[source.address]
        required = len(self.arguments(source.address))
        verb = self._paths[source.address].verb
        return operation.deprecated, required, "[]" not in source.field.path, source.field.depth, bool(verb)


def _renamed(argument: _Argument, identifier: Identifier) -> _Argument:
    return _Argument(argument.name, identifier, argument.shape, argument.description, argument.is_list)


def _nearest(collections: Iterable[Collection], path: Collection) -> list[Collection]:
    """Return the one collection whose path begins most like this one, or none if two are as near."""

    def distance(collection: Collection) -> tuple[int, int]:
        pairs = zip(collection, path, strict=False)
        shared = next((index for index, (one, other) in enumerate(pairs) if one != other), len(path))
        shared = min(shared, len(collection))
        return collection[shared:].count(()), -shared

    first, second, *_ = sorted(collections, key=distance)
    return [first] if distance(first) < distance(second) else []
