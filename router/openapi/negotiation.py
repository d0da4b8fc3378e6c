"""The media types of one call: those that a caller names as the arguments `Content-Type` and `Accept`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from router.openapi import media
from router.openapi.bodies import body_for
from router.openapi.lenient import shorten
from router.openapi.operation import OperationSpec
from router.openapi.validation import invalid_argument
from router.openapi.values import RequestBody

CONTENT_TYPE = "Content-Type"
ACCEPT = "Accept"

_SPELLINGS = {prefix + name.lower(): name for name in (CONTENT_TYPE, ACCEPT) for prefix in ("", "header.")}


def header_named(operation: OperationSpec, name: Any) -> str | None:
    """Return which of the two headers an argument stands for. A parameter of the same name comes first."""
    header = _SPELLINGS.get(name.lower()) if isinstance(name, str) else None
    return header if header and operation.argument_for(name) is None else None


def given(operation: OperationSpec, arguments: Mapping[str, Any], header: str) -> Any:
    """Return what the caller gave for one of the two headers, or None."""
    named = (value for name, value in arguments.items() if header_named(operation, name) == header)
    return next((value for value in named if value is not None), None)


def body_as(operation: OperationSpec, content_type: Any, value: Any) -> RequestBody | None:
    """Return the operation's body in the type that the caller named, if any. Raises InvalidArguments for another."""
    body = operation.body
    if content_type is None:
        return body and body_for(body, value)
    if body is None:
        raise invalid_argument(CONTENT_TYPE, "the operation takes no body")
    name = _offered(CONTENT_TYPE, content_type, body.declared or [body.media_type, *body.others])
    chosen = body.others.get(name, body)
    return replace(chosen, media_type=content_type.strip()) if "*" in name else chosen


def accept_as(operation: OperationSpec, accept: Any) -> str:
    """Return the Accept header for the type that the caller named. Raises InvalidArguments if it is not offered."""
    name = _offered(ACCEPT, accept, operation.reply_types)
    return str(accept).strip() if "*" in name else name


def asks_for_another_form(operation: OperationSpec, arguments: Mapping[str, Any]) -> bool:
    """Tell whether valid arguments ask for a reply that the manifest's paths were not written for."""
    if (accept := given(operation, arguments, ACCEPT)) is None or operation.reply is None:
        return False
    usual = operation.reply.media_type or media.JSON
    if media.essence(accept) == media.essence(usual):
        return False
    schema = operation.reply_types[_offered(ACCEPT, accept, operation.reply_types)]
    is_json = media.kind_of(accept) == "json" and media.kind_of(usual) in ("json", "any")
    return not (is_json and schema == operation.reply.written_schema)


def _offered(header: str, wanted: Any, offered: Iterable[str]) -> str:
    """Return the declared type or range that fits best: as it was written, then without parameters, then a range."""
    names = sorted(name for name in offered if media.is_well_formed(name))
    if isinstance(wanted, str) and media.is_well_formed(wanted.strip()) and "*" not in wanted:
        essence = media.essence(wanted)
        exact = [name for name in names if name.lower().replace(" ", "") == wanted.lower().replace(" ", "")]
        alike = [name for name in names if media.essence(name) == essence]
        ranges = [name for name in reversed(names) if fnmatchcase(essence, media.essence(name))]
        if fitting := exact or alike or ranges:
            return fitting[0]
    if not names:
        raise invalid_argument(header, "the spec offers no choice of media type here, so leave it out")
    raise invalid_argument(header, f"it must be one of these media types: {shorten(', '.join(names), 400)}")
