"""Walks an Arazzo document, and collects what is wrong with it, each problem with its line."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from router.exact.text import decode_text
from router.model.errors import InvalidSpec, did_you_mean
from router.openapi import parse_document
from router.openapi.lenient import as_mapping, as_text

_PROBLEMS_SHOWN = 30
_Path = tuple[str | int, ...]


class Document:
    def __init__(self, data: bytes, source: str) -> None:
        self._data = data
        self._source = source
        self.problems: dict[tuple[_Path, str], None] = {}
        self.warnings: dict[tuple[_Path, str], None] = {}
        self.root = Part(self, (), parse_document(data, source, strict=True))

    def raise_problems(self) -> None:
        """Raise one InvalidSpec for all the problems, if there are any."""
        if not (found := sorted({(self._line(path), text) for path, text in self.problems})):
            return
        lines = [f"{self._source}, line {line}: {text}" for line, text in found[:_PROBLEMS_SHOWN]]
        if len(found) > _PROBLEMS_SHOWN:
            lines.append(f"There are {len(found) - _PROBLEMS_SHOWN} more problems.")
        hint = "Correct the file and onboard it again; docs/reference/arazzo.md says what the router runs."
        raise InvalidSpec("\n".join(lines), hint=hint, source=self._source, line=found[0][0])

    def listed_warnings(self) -> tuple[str, ...]:
        return tuple(f"Line {line}: {text}" for line, text in sorted({(self._line(p), t) for p, t in self.warnings}))

    @cached_property
    def _tree(self) -> Any:
        """The document as nodes, which know their lines. JSON is YAML too, once its tabs are spaces."""
        try:
            text = "".join(c if c.isprintable() or c == "\n" else " " for c in decode_text(self._data, "ignore"))
            return yaml.compose(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        except yaml.YAMLError:
            return None

    def _line(self, path: _Path) -> int:
        node, line = self._tree, 0
        for key in path:
            if isinstance(node, yaml.MappingNode):
                marked, node = next((pair for pair in node.value if pair[0].value == key), (None, None))
            elif isinstance(node, yaml.SequenceNode) and isinstance(key, int):
                marked = node = node.value[key]
            else:
                break
            line = marked.start_mark.line if marked else line
        return line + 1


@dataclass(frozen=True)
class Part:
    """A value with its place in the document. A key that is absent gives a part whose value is None."""

    document: Document
    path: _Path
    value: Any

    def __getitem__(self, key: str) -> "Part":
        return Part(self.document, (*self.path, key), as_mapping(self.value).get(key))

    def __bool__(self) -> bool:
        return self.value is not None

    @property
    def text(self) -> str:
        return as_text(self.value).strip()

    def with_value(self, value: Any) -> "Part":
        return Part(self.document, self.path, value)

    def items(self) -> list["Part"]:
        """Return the items of a list. One that is written without its list counts as a list of one."""
        if not isinstance(self.value, list):
            return [self] if self else []
        return [Part(self.document, (*self.path, at), item) for at, item in enumerate(self.value)]

    def members(self) -> Iterator[tuple[str, "Part"]]:
        if self and not isinstance(self.value, dict):
            self.refuse(f"`{self.path[-1]}` must be a mapping of names to values.")
        return ((key, self[key]) for key in as_mapping(self.value))

    def is_object(self, kind: str, keys: Collection[str]) -> bool:
        """Tell whether this is a mapping. An unknown key is a problem, since a misspelt one could drop a check."""
        if not isinstance(self.value, dict):
            self.refuse(f"This {kind} must be a mapping.")
            return False
        for key in self.value:
            if key not in keys and not key.startswith("x-"):
                self[key].refuse(f"The key `{key}` is not supported in this {kind}.{did_you_mean(key, keys)}")
        return True

    def required(self, key: str) -> str:
        if not (text := self[key].text):
            self[key].refuse(f"`{key}` is required here, as text.")
        return text

    def refuse(self, problem: str) -> None:
        self.document.problems[self.path, problem] = None

    def warn(self, warning: str) -> None:
        self.document.warnings[self.path, warning] = None

    def reused(self, kind: str) -> "Part":
        """Follow a reusable object to its component of this kind, or return the part itself if it is not one."""
        reference = self["reference"] or self["$ref"]
        if not reference:
            return self
        known = self.document.root["components"][kind]
        name = reference.text.removeprefix(f"$components.{kind}.").removeprefix(f"#/components/{kind}/")
        if not known[name]:
            near = did_you_mean(name, as_mapping(known.value))
            reference.refuse(f"`{reference.text}` is not among `components.{kind}`.{near}")
        return known[name]
