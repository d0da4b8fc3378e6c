"""The YAML parser behind `parse_document`.

YAML 1.2 values are built straight from the parser's events, without PyYAML's 1.1 constructor.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import yaml
from yaml.events import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    StreamEndEvent,
)

from router.openapi.json_parser import without_surrogate_escapes
from router.openapi.limits import MAX_ALIAS_BYTES, MAX_NESTING, UnreadableDocument, too_deep

_FastParser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER_STARTS = frozenset("0123456789+-.")
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,999})|0x[0-9a-fA-F]{1,500}|0o[0-7]{1,500}")
_FRACTION = re.compile(r"[-+]?(?:\.[0-9]+|(?:0|[1-9][0-9]*)(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]{1,4})?")
_TYPED_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null"))

# The parsers follow YAML 1.1, where these three end a line. Private-use characters replace them while parsing.
_OLD_BREAKS, _SUBSTITUTES = "\x85\u2028\u2029", "\U0010fff0\U0010fff1\U0010fff2"
_BLANK_WITH_TAB = re.compile(r"^ *\t[ \t]*(?=\r?$)", re.MULTILINE)
_NODE_BYTES = 8
_COMMON_MISTAKES = (
    (re.compile(rb"```"), "the line is a Markdown fence; delete it"),
    (re.compile(rb"//| */[/*] "), "the line is a // or /* comment, which neither JSON nor YAML has; delete it"),
    (re.compile(rb" *(-|[^:]*:)?\xc2\xa0"), "the line has a no-break space where a plain space belongs"),
)


def parse_yaml(data: bytes, strict: bool) -> Any:
    """Parse the one YAML document in UTF-8 `data`. Raises UnreadableDocument."""
    substituted = not data.isascii() and any(mark.encode() in data for mark in _OLD_BREAKS)
    if substituted:
        data = data.decode().translate(str.maketrans(_OLD_BREAKS, _SUBSTITUTES)).encode()
    try:
        try:
            return _read_yaml(_FastParser, data, strict, substituted)
        except yaml.scanner.ScannerError:
            return _read_repaired(data.decode(), strict, substituted)
    except yaml.YAMLError as error:
        raise _explain(error, data) from None


def _read_repaired(text: str, strict: bool, substituted: bool) -> Any:
    """Read what YAML 1.2 allows and libyaml does not: surrogate escapes, and tabs in certain places."""
    data = _BLANK_WITH_TAB.sub("", without_surrogate_escapes(text)).encode()
    try:
        return _read_yaml(_FastParser, data, strict, substituted)
    except yaml.scanner.ScannerError as error:
        if "block scalar" not in (error.context or "") or "tab" not in (error.problem or ""):
            raise
    return _read_yaml(yaml.BaseLoader, data, strict, substituted)


def _read_yaml(parser_type: Any, data: bytes, strict: bool, substituted: bool) -> Any:
    parser = parser_type(data)
    try:
        return _YamlBuilder(strict).document(_restoring_breaks(parser.get_event) if substituted else parser.get_event)
    finally:
        parser.dispose()


def _restoring_breaks(next_event: Callable[[], Any]) -> Callable[[], Any]:
    table = str.maketrans(_SUBSTITUTES, _OLD_BREAKS)

    def restored() -> Any:
        event = next_event()
        if type(event) is ScalarEvent:
            event.value = event.value.translate(table)
        return event

    return restored


def _explain(error: yaml.YAMLError, data: bytes) -> UnreadableDocument:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return UnreadableDocument("it is not valid YAML")
    if "nesting depth" in str(error):
        return too_deep(mark.line + 1)
    lines = data.splitlines()
    if mark.line < len(lines) and re.match(rb" *\t", lines[mark.line]):
        return UnreadableDocument("it is not valid YAML: the line is indented with a tab; use spaces", mark.line + 1)
    # The parser often fails a line or two after the mistake.
    for number in range(min(mark.line, len(lines) - 1), max(mark.line - 3, -1), -1):
        for mistake, advice in _COMMON_MISTAKES:
            if mistake.match(lines[number]):
                return UnreadableDocument(f"it is not valid YAML: {advice}", number + 1)
    cause = f"it is not valid YAML: {getattr(error, 'problem', '')}"
    start = getattr(error, "context_mark", None)
    if start is not None and start.line != mark.line:
        cause += f" {getattr(error, 'context', '')} that starts on line {start.line + 1}"
    return UnreadableDocument(cause, mark.line + 1)


def _plain_scalar(text: str) -> Any:
    """Type a scalar by the core schema, except that `007` stays text: it is usually a code."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in _NUMBER_STARTS:
        if _INTEGER.fullmatch(text):
            return int(text, 0)
        if _FRACTION.fullmatch(text):
            return Decimal(text)
    return text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _YamlBuilder:
    """Turns events into values, and keeps account of what aliases add."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._anchors: dict[str, Any] = {}
        self._measures: dict[int, tuple[int, int, Any]] = {}
        self._alias_bytes = 0

    def document(self, next_event: Callable[[], Any]) -> Any:
        found = None
        while type(event := next_event()) is not StreamEndEvent:
            if type(event) is DocumentStartEvent:
                value = self._value(next_event, next_event(), 0)
                if found is not None and value is not None:
                    raise UnreadableDocument("it holds more than one YAML document", _line(event))
                found = value if found is None else found
        return found

    def _value(self, next_event: Callable[[], Any], event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is ScalarEvent:
            typed = event.tag in _TYPED_TAGS if event.tag else not event.style
            value = _plain_scalar(event.value) if typed else event.value
        elif kind is AliasEvent:
            return self._alias(event, depth)
        elif depth >= MAX_NESTING:
            raise too_deep(_line(event))
        elif kind is MappingStartEvent:
            value = self._mapping(next_event, depth + 1)
        else:
            value = []
            while type(item := next_event()) is not SequenceEndEvent:
                value.append(self._value(next_event, item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, next_event: Callable[[], Any], depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := next_event()) is not MappingEndEvent:
            ordinary = type(event) is ScalarEvent and not event.anchor
            key: str = event.value if ordinary else self._odd_key(event)
            value = self._value(next_event, next_event(), depth)
            if key == "<<" and not getattr(event, "style", None):
                merged = _merge(value, event) | merged
            elif self._strict and key in mapping:
                raise UnreadableDocument(f"the key {key!r} is given twice", _line(event))
            else:
                mapping[key] = value
        return merged | mapping if merged else mapping

    def _odd_key(self, event: Any) -> str:
        if type(event) is ScalarEvent:
            self._anchors[str(event.anchor)] = event.value
            return str(event.value)
        if type(event) is AliasEvent and not isinstance(key := self._alias(event, 0), dict | list):
            return str(key)
        raise UnreadableDocument("a key is a list or a mapping; quote text that starts with { or [", _line(event))

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise UnreadableDocument(f"the alias *{event.anchor} has no finished anchor before it", _line(event))
        value = self._anchors[event.anchor]
        size, height = self._measure(value)
        self._alias_bytes += size
        if self._alias_bytes > MAX_ALIAS_BYTES:
            cause = f"its aliases expand to more than the limit of {MAX_ALIAS_BYTES // 1_000_000} MB"
            raise UnreadableDocument(cause, _line(event))
        if depth + height > MAX_NESTING:
            raise too_deep(_line(event))
        return value

    def _measure(self, value: Any) -> tuple[int, int]:
        """The size and height of a value when written out, visiting each shared part once."""
        if not isinstance(value, dict | list):
            return _NODE_BYTES + len(str(value)), 0
        if id(value) not in self._measures:
            size, height = _NODE_BYTES, 0
            for part in (*value, *value.values()) if isinstance(value, dict) else value:
                part_size, part_height = self._measure(part)
                size, height = size + part_size, max(height, part_height)
            # The value is kept alive so that Python cannot reuse its id.
            self._measures[id(value)] = size, height + 1, value
        return self._measures[id(value)][:2]


def _merge(value: Any, event: Any) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for part in value if isinstance(value, list) else [value]:
        if not isinstance(part, dict):
            raise UnreadableDocument("the merge key << takes a mapping or a list of mappings", _line(event))
        merged.update({key: item for key, item in part.items() if key not in merged})
    return merged
