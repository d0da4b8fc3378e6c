"""The fields of a request body or a reply, as a tree that is read only as far as it is asked for."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

from router.meaning.words import words_of
from router.openapi.lenient import as_text
from router.openapi.shapes import Shape, Shapes

PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_MOST_FIELDS = 2000
_MOST_NESTED_LISTS = 3


@lru_cache(maxsize=20_000)
def folded(name: str) -> str:
    """Return a name in lower case and without punctuation, so that `X-Request-ID` becomes `xrequestid`."""
    return re.sub("[^a-z0-9]", "", name.lower())


class Field:
    """One place in a JSON value. A list and its items are one field, whose `shape` is that of an item."""

    def __init__(
        self,
        shapes: Shapes,
        schema: Any,
        name: str = "",
        parent: "Field | None" = None,
        only: Mapping[str, Any] | None = None,
    ) -> None:
        """`only` is a tree of names. If it is given, no other field is below this one."""
        self._only = only
        self.name = name
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.outer: Shape = shapes.of(schema)
        """The shape as it is declared, which for a list is the list's own."""
        self.shape = self.outer
        self.is_list = False
        self._shapes = shapes
        self._schema = schema
        self._brackets = ""
        while "items" in self.shape.keywords and len(self._brackets) < 2 * _MOST_NESTED_LISTS:
            self._schema = self.shape.keywords["items"]
            self.shape = shapes.of(self._schema)
            self.is_list = True
            self._brackets += "[]"

    def __repr__(self) -> str:
        return f"<Field {self.path or '@'}>"

    @cached_property
    def path(self) -> str:
        """The JMESPath from the root to this field's values, such as `Data.Account[].AccountId`."""
        if self.parent is None:
            return self.name + self._brackets
        key = self.name if PLAIN_KEY.fullmatch(self.name) else json.dumps(self.name)
        return f"{self.parent.path}.{key}{self._brackets}".removeprefix(".")

    @property
    def words(self) -> tuple[str, ...]:
        return words_of(self.name)

    @property
    def types(self) -> list[str]:
        return self.shape.types

    @cached_property
    def description(self) -> str:
        keywords = self.shape.keywords | self.outer.keywords
        return as_text(keywords.get("description") or keywords.get("title"))

    @property
    def is_required(self) -> bool:
        return self.parent is not None and self.name in self.parent.shape.required

    @cached_property
    def ancestors(self) -> tuple["Field", ...]:
        """The fields above this one, nearest first."""
        return (self.parent, *self.parent.ancestors) if self.parent else ()

    @cached_property
    def children(self) -> dict[str, "Field"]:
        """The members of this object, in any of its alternatives. A schema within itself has none."""
        if any(ancestor.shape is self.shape for ancestor in self.ancestors):
            return {}
        return {
            name: Field(self._shapes, schema, name, self, self._only and self._only[name])
            for name, schema in self._shapes.members(self._schema).items()
            if self._only is None or name in self._only
        }

    def walk(self, max_depth: int) -> Iterator["Field"]:
        """Yield the fields below this one, breadth first, and no more than 2,000."""
        waiting = [self]
        for field in waiting:
            if field.depth - self.depth < max_depth:
                for child in field.children.values():
                    if len(waiting) > _MOST_FIELDS:
                        return
                    waiting.append(child)
                    yield child
