"""Parses a JSON or YAML file to plain data, and normalises values that authors write with or without quotes."""

import re
from decimal import Decimal
from typing import Any

from router.exact import exactjson
from router.exact.text import NotText, decode_text
from router.model.errors import InvalidSpec
from router.openapi.json_parser import parse_json
from router.openapi.lenient import Node, as_flag
from router.openapi.limits import MAX_DOCUMENT_BYTES, UnreadableDocument
from router.openapi.refs import mappings_under

_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r")) + b"\x7f"
_UNPRINTABLE = re.compile(rb"\xc2[\x80-\x84\x86-\x9f]|\xef(?:\xbb\xbf|\xbf[\xbe\xbf])")
_MARKUP = re.compile(rb"\s*<[!?a-zA-Z]")
_JSON_START = re.compile(rb"\s*[{\[]")
_ARCHIVES = {b"PK\x03\x04": "a ZIP archive", b"\x1f\x8b": "a gzip archive", b"%PDF-": "a PDF file"}


def parse_document(data: bytes, source: str, *, strict: bool = False) -> Any:
    """Read JSON or YAML 1.2 as dicts with text keys, lists, str, int, Decimal, bool and None.

    Of two equal keys the last wins, unless `strict` makes them an error. YAML aliases share one object,
    so copy before changing the result. Raises InvalidSpec, with `source` and `line` as details.
    """
    try:
        return _parse(_clean_utf8(data), strict)
    except UnreadableDocument as error:
        where = f" (line {error.line})" if error.line else ""
        message = f"{source} cannot be read{where}: {error.cause}."
        raise InvalidSpec(message, source=source, line=error.line) from None


def is_spec(value: Any) -> bool:
    """Tell whether a parsed document says that it is an API description."""
    return isinstance(value, dict) and ("openapi" in value or "swagger" in value)


def _parse(data: bytes, strict: bool) -> Any:
    from router.openapi.yaml_parser import parse_yaml

    if markup := _MARKUP.match(data):
        cause = "it is an HTML or XML page, such as a sign-in page, and not JSON or YAML"
        raise UnreadableDocument(cause, markup[0].count(b"\n") + 1)
    if not _JSON_START.match(data):
        return parse_yaml(data, strict)
    try:
        return parse_json(data, strict)
    except ValueError as json_error:
        # YAML's flow style starts the same way, and forgives a trailing comma.
        try:
            return parse_yaml(data, strict)
        except UnreadableDocument as yaml_error:
            if not hasattr(json_error, "lineno") or not yaml_error.cause.startswith("it is not valid"):
                raise
            cause = getattr(json_error, "msg", "").removesuffix(" at").removesuffix(" starting")
            raise UnreadableDocument(f"it is not valid JSON: {cause}", json_error.lineno) from None


def _clean_utf8(data: bytes) -> bytes:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise UnreadableDocument(f"it is larger than the limit of {MAX_DOCUMENT_BYTES // 1_000_000} MB")
    for start, kind in _ARCHIVES.items():
        if data.startswith(start):
            raise UnreadableDocument(f"it is {kind}, and not JSON or YAML", 1)
    if not data.isascii() or b"\r" in data or b"\0" in data[:4]:
        try:
            data = decode_text(data).encode()
        except NotText as error:
            raise UnreadableDocument(error.cause, error.line) from None
        if b"\xc2" in data or b"\xef" in data:
            data = _UNPRINTABLE.sub(b"", data)
    return data.translate(None, _CONTROLS)


_FLAGS = frozenset(
    {"required", "deprecated", "explode", "allowReserved", "allowEmptyValue", "attribute", "wrapped"}
    | {"nullable", "x-nullable", "readOnly", "writeOnly", "uniqueItems", "exclusiveMinimum", "exclusiveMaximum"}
)


def with_text_versions(spec: Node) -> Node:
    """Return the spec with `swagger: 2.0` and `version: 1.10` as the text that they stand for."""

    def as_text(node: Node, *keys: str) -> Node:
        return node | {key: str(node[key]) for key in keys if type(node.get(key)) in (int, Decimal)}

    info = {"info": as_text(spec["info"], "version")} if isinstance(spec.get("info"), dict) else {}
    return as_text(spec, "openapi", "swagger") | info


def with_plain_flags(spec: Node, dumped: bytes) -> tuple[Node, bytes]:
    """Return the spec and its JSON with quoted flags, such as `required: "false"`, as booleans."""
    if not any(_has_quoted_flag(dumped, ending) for ending in (b'":"false"', b'":"true"')):
        return spec, dumped
    # A copy in which no part is shared: a YAML alias may repeat a schema as an example.
    spec = exactjson.loads(dumped)
    for node in mappings_under(spec):
        node.update({key: as_flag(node[key]) for key in _FLAGS.intersection(node) if node[key] in ("true", "false")})
    return spec, exactjson.dumps(spec)


def _has_quoted_flag(dumped: bytes, ending: bytes) -> bool:
    at = 0
    while (at := dumped.find(ending, at + 1)) > 0:
        if dumped[dumped.rfind(b'"', 0, at) + 1 : at].decode() in _FLAGS:
            return True
    return False
