"""Marks the reply fields that identify a person or an account.

Each schema is read once for each subject that it stands for, so recursive schemas cost no more than others. A field
then gets the shortest `**.` path that leads only to personal fields, anywhere in the API. Where there is no such
path, it is marked in the operations that return it.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from router.inference import personal_names as names
from router.inference.api import WHOLE_API, Api, Inferred
from router.inference.fields import PLAIN_KEY
from router.inference.personal_names import Subject
from router.model.personal import ANY_DEPTH, LIST, PersonalClass
from router.openapi.lenient import as_text
from router.openapi.shapes import Shape

_MOST_KEYS = 5
_MOST_PLACES = 2000
_MOST_NESTED_LISTS = 3
_NOT_PERSONAL_FORMATS = ("uuid", "uri", "url", "binary")


@dataclass(eq=False)
class _Object:
    """A schema of an object, with what it stands for in some places of the replies."""

    schema: Any
    subject: Subject
    holders: list[tuple[str, str, "_Object"]] = field(default_factory=list)
    """Each key that leads here, with its brackets and the object that has it."""
    replies: list[tuple[str, str]] = field(default_factory=list)
    """Each operation whose reply this is, with the brackets if that is a list."""


class _Mark(NamedTuple):
    kind: PersonalClass
    evidence: str


class _Place(NamedTuple):
    """A path from an object to a field, which has a mark if it is personal."""

    start: _Object
    path: str
    mark: _Mark | None


def infer_personal(api: Api) -> Iterator[Inferred]:
    """Yield the `personal` entries of an API and of its operations."""
    places = _Replies(api).places_by_key()
    found = {(entry.address, entry.key): entry for key in sorted(places) for entry in _entries(places[key], 1)}
    yield from found.values()


class _Replies:
    """The objects in an API's replies."""

    def __init__(self, api: Api) -> None:
        self._shapes = api.spec.context.shapes
        self._known: dict[tuple[Shape, Subject], _Object] = {}
        self._waiting: list[_Object] = []
        self._unwrapped: dict[Shape, tuple[Any, Shape, str, bool]] = {}
        for address, operation in api.operations.items():
            if operation.reply and operation.reply.written_schema:
                schema, shape, brackets, _ = self._unwrap(operation.reply.written_schema)
                resource = next((part for part in reversed(operation.path.split("/")) if part and "{" not in part), "")
                subject = names.subject_of(resource, shape.name, "thing")
                self._object(schema, shape, subject).replies.append((address, brackets))

    def places_by_key(self) -> dict[str, list[_Place]]:
        places = defaultdict(list)
        for holder in self._waiting:
            members = self._shapes.members(holder.schema)
            subject = names.subject_by_members(members, holder.subject)
            # An address may only wrap its variants, such as `structured` and `simple`.
            outer = holder.subject if holder.subject == "address" else subject
            for key, written in members.items():
                schema, shape, brackets, is_object = self._unwrap(written)
                kind = names.class_of_whole(key, subject) if is_object else None
                if is_object and not kind:
                    inner = self._object(schema, shape, names.subject_of(key, shape.name, outer))
                    inner.holders.append((key, brackets, holder))
                    mark = None
                else:
                    mark = _mark(key, shape, subject)
                places[key].append(_Place(holder, _quoted(key), mark))
        return places

    def _object(self, schema: Any, shape: Shape, subject: Subject) -> _Object:
        if (shape, subject) not in self._known:
            self._known[shape, subject] = _Object(schema, subject)
            self._waiting.append(self._known[shape, subject])
        return self._known[shape, subject]

    def _unwrap(self, written: Any) -> tuple[Any, Shape, str, bool]:
        """Return the schema and shape of a value or its items, a `[]` for each list, and whether it has members."""
        outer = self._shapes.of(written)
        if not (outer.alternatives or "items" in outer.keywords):
            return written, outer, "", bool(outer.properties)
        if outer not in self._unwrapped:
            schema, brackets = written, ""
            while len(brackets) < _MOST_NESTED_LISTS * len(LIST) and (items := self._shapes.items_of(schema)):
                schema, brackets = items, brackets + LIST
            self._unwrapped[outer] = schema, self._shapes.of(schema), brackets, bool(self._shapes.members(schema))
        return self._unwrapped[outer]


def _quoted(key: str) -> str:
    return key if PLAIN_KEY.fullmatch(key) else json.dumps(key, ensure_ascii=False)


def _mark(key: str, shape: Shape, subject: Subject) -> _Mark | None:
    written_format = shape.keywords.get("format")
    if shape.choices or "boolean" in shape.types or written_format in _NOT_PERSONAL_FORMATS:
        return None
    if kind := names.class_by_name(key, subject):
        is_plain = names.class_by_name(key, "thing") == kind
        evidence = f"The field is named `{key}`" + (
            "." if is_plain else f", in an object that describes the {subject}."
        )
    elif names.is_public(key, subject):
        return None
    elif written_format == "email":
        kind, evidence = "Email", f"`{key}` has the format `email`."
    elif shape.name and (kind := names.class_by_name(shape.name, "thing")):
        evidence = f"`{key}` has the schema `{shape.name}`."
    elif kind := names.class_by_description(key, as_text(shape.keywords.get("description"))):
        evidence = f"The description of `{key}` says that it identifies a person or an account."
    else:
        return None
    return _Mark(kind, evidence)


def _entries(places: list[_Place], length: int) -> Iterable[Inferred]:
    """Yield the entries for places whose paths have the same keys, lengthening the paths until they agree."""
    marks = [place.mark for place in places if place.mark]
    if not marks:
        return
    agree = len(marks) == len(places) and len({mark.kind for mark in marks}) == 1
    # Where no path of a readable length tells them apart, it is safer to mask too much.
    if agree or length == _MOST_KEYS or (length > 1 and len(places) > _MOST_PLACES):
        kind, evidence = Counter(marks).most_common(1)[0][0]
        for path in sorted({place.path for place in places if place.mark}):
            yield Inferred(WHOLE_API, f"personal.{ANY_DEPTH}{path}", kind, evidence)
        return
    for start, path, mark in places:
        if mark:
            for address, brackets in start.replies:
                whole = f"{brackets}.{path}" if brackets else path
                yield Inferred(address, f"personal.{whole}", mark.kind, mark.evidence)
    wanted = {key for place in places if place.mark for key, _, _ in place.start.holders}
    longer: dict[str, dict[_Place, None]] = defaultdict(dict)
    for start, path, mark in places:
        for key, brackets, holder in start.holders:
            if key in wanted:
                longer[key][_Place(holder, f"{_quoted(key)}{brackets}.{path}", mark)] = None
    for key in sorted(longer):
        yield from _entries(list(longer[key]), length + 1)
