"""Encodes a request body in its media type: JSON, a form, multipart, XML, text or a file."""

import codecs
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote, quote_plus, unquote
from xml.etree.ElementTree import Element, SubElement, tostring

from router.exact.typed import File
from router.openapi import media, serialize
from router.openapi.lenient import Node, as_flag, as_list, as_mapping, as_text, shorten
from router.openapi.serialize import to_json, to_text
from router.openapi.shapes import Shapes
from router.openapi.validation import invalid_argument
from router.openapi.values import FieldEncoding, RequestBody

_XML_NAME = re.compile(r"[^\W\d][\w.-]*(:[^\W\d][\w.-]*)?")
_FORBIDDEN_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def to_xml(value: Any, schema: Any, shapes: Shapes) -> str:
    """Write data as XML, as the schema's `xml` keywords direct."""
    shape = shapes.of(schema)
    name = as_text(as_mapping(shape.keywords.get("xml")).get("name")) or shape.name
    if not name:
        raise invalid_argument("body", "the spec names no root element, so give the XML as text")
    holder = Element("holder")
    _add_xml(holder, name, value, schema, shapes, is_root=True)
    return tostring(holder[0], encoding="unicode")


def _add_xml(parent: Element, name: str, value: Any, schema: Any, shapes: Shapes, is_root: bool = False) -> None:
    keywords = shapes.of(schema).keywords
    xml = as_mapping(keywords.get("xml"))
    node_type = xml.get("nodeType")
    if isinstance(value, list):
        if is_root or as_flag(xml.get("wrapped")) or node_type == "element":
            parent, name = _element(parent, name, xml), as_text(xml.get("name")) or name
        for item in value:
            _add_xml(parent, name, item, keywords.get("items"), shapes)
    elif isinstance(value, dict):
        element, members = _element(parent, name, xml), shapes.members(schema)
        _refuse_xml_name_clashes(value, members, shapes)
        # XML schemas fix the order of elements, and the spec's order is the best evidence of it.
        for key in dict.fromkeys([*members, *value]):
            if value.get(key) is not None:
                _add_xml(element, key, value[key], members.get(key), shapes)
    elif not is_root and (as_flag(xml.get("attribute")) or node_type == "attribute"):
        parent.set(_qualified(name, xml), _xml_text(value))
        if xml.get("prefix"):
            _declare(parent, xml)
    elif not is_root and node_type in ("text", "cdata"):
        parent.text = _xml_text(value)
    else:
        _element(parent, name, xml).text = _xml_text(value)


def _refuse_xml_name_clashes(value: Node, members: Node, shapes: Shapes) -> None:
    """Refuse an undeclared key that would be written under a declared member's XML name, as a second value for it."""
    undeclared = {key.rpartition(":")[2].casefold(): key for key in value if key not in members}
    for member, schema in members.items() if undeclared else ():
        xml_name = as_text(as_mapping(shapes.of(schema).keywords.get("xml")).get("name"))
        if xml_name and (key := undeclared.get(xml_name.casefold())):
            raise invalid_argument(
                f"body.{key}", f"this is the XML name of `{member}`, so give the value under that key"
            )


def _element(parent: Element, name: str, xml: Node) -> Element:
    element = SubElement(parent, _qualified(name, xml))
    _declare(element, xml)
    return element


def _declare(element: Element, xml: Node) -> None:
    if namespace := as_text(xml.get("namespace")):
        element.set(f"xmlns:{as_text(xml.get('prefix'))}".removesuffix(":"), namespace)


def _qualified(name: str, xml: Node) -> str:
    qualified = f"{as_text(xml.get('prefix'))}:{as_text(xml.get('name')) or name}".removeprefix(":")
    if not _XML_NAME.fullmatch(qualified):
        raise invalid_argument(f"body.{name}", "it is not a legal XML name")
    return qualified


def _xml_text(value: Any) -> str:
    if _FORBIDDEN_IN_XML.search(text := to_text(value)):
        raise invalid_argument("body", "XML cannot hold control characters")
    return text


_DEFAULT = FieldEncoding()
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_ESCAPED_NOT_ASCII = re.compile("(?:%[89A-F][0-9A-F])+")
_DELIMITER = re.compile(rb"^--([0-9A-Za-z'()+_,./:=?-]{1,70})[ \t]*\r?$", re.MULTILINE)
_BOUNDARY = re.compile(r';\s*boundary\s*=\s*("[^"]*"|[^;]*)', re.IGNORECASE)
_UNSAFE_IN_NAME = re.compile(r'[\x00-\x1f\x7f"\\]')


def is_preencoded(body: RequestBody, value: Any, shapes: Shapes) -> bool:
    """Tell whether the caller has encoded the body already, so that the schema of its content does not apply."""
    if isinstance(value, File):
        return True
    kind, shape = media.kind_of(body.media_type), shapes.of(body.written_schema)
    if kind == "multipart":
        return isinstance(value, str | bytes) and _is_undescribed(body.written_schema, shapes)
    if kind in ("json", "form"):
        return kind == "json" and isinstance(value, bytes) and shape.is_binary
    return isinstance(value, bytes) or (isinstance(value, str) and shape.types != ["string"] and kind != "text")


def encode_body(body: RequestBody, value: Any, shapes: Shapes) -> tuple[str, bytes]:
    """Return the Content-Type and the bytes of a validated body."""
    kind = media.kind_of(body.media_type)
    if kind == "multipart" and not isinstance(value, dict) and _is_undescribed(body.written_schema, shapes):
        content = value.content if isinstance(value, File) else value
        if isinstance(content, str | bytes):
            return _preencoded_multipart(body.media_type, content if isinstance(content, bytes) else content.encode())
    if isinstance(value, File):
        return type_of_body(value, body, shapes), value.content
    if isinstance(value, bytes) and is_preencoded(body, value, shapes):
        return body.media_type, value
    if kind == "json":
        return body.media_type, _json_in(media.charset_of(body.media_type), value)
    if kind == "multipart":
        return _multipart(body, _fields(value), shapes)
    if kind == "form":
        if isinstance(value, str) and shapes.of(body.written_schema).types == ["string"]:
            return body.media_type, value.encode()
        named = form_pairs(_fields(value), body.encodings)
        text = "&".join(f"{quote_plus(name)}={text}" for name, text in named)
        if charset := media.charset_of(body.media_type):
            text = _ESCAPED_NOT_ASCII.sub(lambda run: quote(_encoded(unquote(run[0]), charset), safe=""), text)
        return body.media_type, text.encode()
    if kind == "lines" and not isinstance(value, str):
        records = value if isinstance(value, list) else [value]
        return body.media_type, b"".join(to_json(record) + b"\n" for record in records)
    if isinstance(value, dict | list):
        value = _structured_text(body, value, shapes)
    return _text(body.media_type, to_text(value))


def form_pairs(fields: dict[str, Any], encodings: Mapping[str, FieldEncoding]) -> Iterator[serialize.Pair]:
    """Yield a form's names and escaped values. With no style, a list repeats its name and an object is JSON."""
    for name, value in fields.items():
        encoding = encodings.get(name, _DEFAULT)
        if value is not None and encoding.style:
            yield from serialize.pairs(name, value, encoding.style, serialize.query_escape(encoding.style))
        else:
            yield from ((name, quote_plus(_field_text(item, encoding))) for item in _field_values(value, encoding))


def _structured_text(body: RequestBody, value: Any, shapes: Shapes) -> str:
    if media.kind_of(body.media_type) == "xml":
        return to_xml(value, body.written_schema, shapes)
    shape = shapes.of(body.written_schema)
    # JSON is valid YAML, and it is what a spec means by an object under text/plain.
    structured = shape.properties or {"object", "array"} & set(shape.types)
    if not structured or not media.essence(body.media_type).endswith(("yaml", "/plain")):
        raise invalid_argument("body", f"it is sent as {body.media_type}, so give it as text or bytes")
    return to_text(value)


def _fields(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise invalid_argument("body", "it is sent as a form, so give an object of its fields")
    return value


def _is_json(encoding: FieldEncoding) -> bool:
    return media.kind_of(encoding.media_type or "") == "json"


def _field_values(value: Any, encoding: FieldEncoding) -> list[Any]:
    items = value if isinstance(value, list) and not _is_json(encoding) else [value]
    return [item for item in items if item is not None]


def _field_text(value: Any, encoding: FieldEncoding) -> str:
    return to_json(value).decode() if _is_json(encoding) else to_text(value)


def _text(media_type: str, text: str) -> tuple[str, bytes]:
    charset = media.charset_of(media_type)
    own = media.XML_ENCODING.match(text) if media.kind_of(media_type) == "xml" else None
    if charset is None:
        charset = own[1] if own else "utf-8"
        if media_type.lower().startswith("text/") and not text.isascii():
            media_type += f"; charset={charset}"
    return media_type, _encoded(text, charset)


def _encoded(text: str, charset: str | None) -> bytes:
    try:
        if charset and codecs.lookup(charset).name in media.NOT_CHARSETS:
            raise LookupError
        return text.encode(charset or "utf-8")
    except (UnicodeError, LookupError):
        raise invalid_argument("body", f"it cannot be written in the character set {charset}") from None


def _json_in(charset: str | None, value: Any) -> bytes:
    """Write JSON for a declared character set. Characters outside ASCII are escaped, so any set will do."""
    data = to_json(value)
    if charset is None or charset.lower() in ("utf-8", "utf8"):
        return data
    text = _NOT_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], data.decode())
    return _encoded(text, charset if charset.lower().startswith("utf-") else "ascii")


def _is_undescribed(schema: Any, shapes: Shapes) -> bool:
    """Tell whether a schema leaves a document's content open, so that sending one unvalidated bypasses nothing."""
    return not any(shape.properties or {"object", "array"} & set(shape.types) for shape in shapes.variants(schema))


def _preencoded_multipart(media_type: str, content: bytes) -> tuple[str, bytes]:
    """Return the Content-Type, with its boundary, and the bytes of a multipart body that the caller has encoded."""
    first = _DELIMITER.search(content)
    if first is None or b"--%b--" % first[1] not in content:
        raise invalid_argument("body", "encoded multipart must begin with --BOUNDARY and end with --BOUNDARY--")
    boundary = first[1].decode()
    if (declared := _BOUNDARY.search(media_type)) and declared[1].strip('" ') == boundary:
        return media_type, content
    written = boundary if re.fullmatch(r"[\w.+'-]+", boundary) else f'"{boundary}"'
    return f"{_BOUNDARY.sub('', media_type)}; boundary={written}", content


def _multipart(body: RequestBody, fields: dict[str, Any], shapes: Shapes) -> tuple[str, bytes]:
    members = shapes.members(body.written_schema)
    parts: list[bytes] = []
    for name, value in fields.items():
        shape = shapes.of(members.get(name))
        item, encoding = shapes.of(shape.keywords.get("items")), body.encodings.get(name, _DEFAULT)
        in_schema = as_text(shape.keywords.get("contentMediaType") or item.keywords.get("contentMediaType"))
        if in_schema and not encoding.declared:
            encoding = replace(encoding, declared=(in_schema,))
        parts += _parts(name, value, encoding, shape.is_binary or item.is_binary)
    # A digest of the content cannot occur in it, and keeps the bytes of equal requests equal.
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:40]
    marker = f"--{boundary}".encode()
    content = b"".join(marker + b"\r\n" + part + b"\r\n" for part in parts) + marker + b"--\r\n"
    return f"{media.essence(body.media_type)}; boundary={boundary}", content


def _parts(name: str, value: Any, encoding: FieldEncoding, is_file: bool) -> Iterator[bytes]:
    has_files = isinstance(value, list) and any(isinstance(item, File) for item in value)
    items = _field_values(value, _DEFAULT if has_files else encoding)
    if items and encoding.style and not is_file and not any(isinstance(item, bytes | File) for item in items):
        for key, text in serialize.pairs(name, value, encoding.style, serialize.verbatim):
            yield _part(key, text.encode(), None)
        return
    for item in items:
        if isinstance(item, File):
            own_type = sent_type(item, encoding.declared, f"body.{shorten(name, 60)}")
            yield _part(name, item.content, own_type, file_name=item.name or name)
        elif isinstance(item, bytes) or (is_file and isinstance(item, str)):
            content = item if isinstance(item, bytes) else item.encode()
            yield _part(name, content, encoding.media_type or media.BINARY, file_name=name)
        else:
            media_type = encoding.media_type or (media.JSON if isinstance(item, dict | list) else None)
            yield _part(name, _encoded(_field_text(item, encoding), media.charset_of(media_type or "")), media_type)


def _part(name: str, content: bytes, media_type: str | None, *, file_name: str | None = None) -> bytes:
    head = f'Content-Disposition: form-data; name="{_quoted(name)}"'
    if file_name is not None:
        head += f'; filename="{_quoted(file_name)}"'
    if media_type:
        head += f"\r\nContent-Type: {media_type}"
    return f"{head}\r\n\r\n".encode() + content


def _quoted(name: str) -> str:
    return _UNSAFE_IN_NAME.sub(lambda match: serialize.escape(match[0]), name)


MISPLACED_FILE = "a File can only be a whole body or a part of a multipart form; give this as bytes or text"


def body_for(body: RequestBody, value: Any) -> RequestBody:
    """Choose the multipart form, if the spec offers one and a field of the value is a file; or else `body`."""
    fields = value.values() if body.multipart and isinstance(value, dict) else ()
    has_file = any(isinstance(item, File) for field in fields for item in as_list(field))
    return body.multipart if body.multipart and has_file else body


def unknown_fields(form: RequestBody, fields: Any, shapes: Shapes) -> list[tuple[str, str]]:
    """Report the fields that are unknown to the body's media type, when that is not the usual one.

    A manifest's bindings and facts name fields of the usual type. If the chosen type has no such field, the provider
    would ignore the value that policy has checked.
    """
    members = shapes.members(form.written_schema)
    if not (members and isinstance(fields, dict)) or shapes.of(form.written_schema).keywords.get(
        "additionalProperties"
    ):
        return []
    problem = f"the body goes as {media.essence(form.media_type)}, which has no such field"
    return [(f"body.{shorten(name, 60)}", problem) for name in fields if name not in members]


def type_of_body(file: File, body: RequestBody, shapes: Shapes) -> str:
    """Return the Content-Type of a file that is the whole body. Raises InvalidArguments if a file is not allowed."""
    offered = body.declared or {body.media_type: body.written_schema}
    declared = [name for name, schema in offered.items() if _takes_a_file(name, schema, body, shapes)]
    if not declared:
        raise invalid_argument("body", f"it is sent as {body.media_type}, so give its fields, not a File")
    return sent_type(file, declared, "body")


def sent_type(file: File, declared: Sequence[str], where: str) -> str:
    """Choose the media type under which a file is sent. `application/octet-stream`, on either side, fits anything."""
    own, ranges = media.essence(file.media_type), [media.essence(name) for name in declared]
    if not ranges or any(fnmatchcase(own, media_range) for media_range in ranges):
        return file.media_type
    if media.BINARY in ranges:
        return media.BINARY
    if own == media.BINARY and len(ranges) == 1 and "*" not in ranges[0]:
        return media.concrete(declared[0], binary=True)
    raise invalid_argument(where, f"the file's media type must be {shorten(' or '.join(sorted(ranges)), 300)}")


def _takes_a_file(media_type: str, schema: Any, body: RequestBody, shapes: Shapes) -> bool:
    """Tell whether a media type may be sent as a file, which is not validated and so must not bypass a schema."""
    kind, shape = media.kind_of(media_type), shapes.of(schema)
    if kind in media.STRUCTURED:
        return kind == "json" and shape.is_binary
    if media.kind_of(body.media_type) not in media.STRUCTURED:
        return True
    return _is_undescribed(schema, shapes)
