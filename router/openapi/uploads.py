"""Where a `File` may go, and under which media type."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from router.exact.typed import File
from router.openapi import media
from router.openapi.lenient import as_list, shorten
from router.openapi.shapes import Shapes
from router.openapi.validation import refuse
from router.openapi.values import Body

MISPLACED = "a File can only be a whole body or a part of a multipart form; give this as bytes or text"


def body_for(body: Body, value: Any) -> Body:
    """The multipart form that is offered beside another type, if a field of the value is a file."""
    fields = value.values() if body.multipart and isinstance(value, dict) else ()
    has_file = any(isinstance(item, File) for field in fields for item in as_list(field))
    return body.multipart if body.multipart and has_file else body


def stray_fields(form: Body, fields: Iterable[str], shapes: Shapes) -> list[tuple[str, str]]:
    """Problems with a form that a file chose.

    Bindings and facts are written for the other type. Met by a field that the form lacks, they would govern nothing.
    """
    members = shapes.members(form.written_schema)
    if not members or shapes.of(form.written_schema).keywords.get("additionalProperties"):
        return []
    problem = f"with a File the body goes as {media.MULTIPART}, which has no such field"
    return [(f"body.{shorten(name, 60)}", problem) for name in fields if name not in members]


def type_of_body(file: File, body: Body, shapes: Shapes) -> str:
    """The Content-Type of a file that is the whole body. Raises InvalidArguments if it may not be."""
    declared = [name for name, schema in body.declared.items() if _takes_a_file(name, schema, body, shapes)]
    if not declared:
        raise refuse("body", f"it is sent as {body.media_type}, so give its fields, not a File")
    return sent_type(file, declared, "body")


def sent_type(file: File, declared: Sequence[str], where: str) -> str:
    """The file's own type if the spec allows it. `application/octet-stream`, on either side, fits anything."""
    own, ranges = media.essence(file.media_type), [media.essence(name) for name in declared]
    if not ranges or any(fnmatchcase(own, each) for each in ranges):
        return file.media_type
    if media.BINARY in ranges:
        return media.BINARY
    if own == media.BINARY and len(ranges) == 1 and "*" not in ranges[0]:
        return media.concrete(declared[0], binary=True)
    raise refuse(where, f"the file's media type must be {shorten(' or '.join(sorted(ranges)), 300)}")


def _takes_a_file(media_type: str, schema: Any, body: Body, shapes: Shapes) -> bool:
    """A file is sent unread, so it must not be a way round a schema that would have been checked."""
    kind, shape = media.kind_of(media_type), shapes.of(schema)
    if kind in ("json", "form", "multipart"):
        return kind == "json" and shape.is_binary
    if media.kind_of(body.media_type) not in ("json", "form", "multipart"):
        return True
    return not (shape.properties or shape.alternatives or {"object", "array"} & set(shape.types))
