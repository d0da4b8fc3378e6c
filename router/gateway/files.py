"""Files in the calls that a model directs: a reply as a file, and a file as part of a request.

A file that may hold personal values leaves the gateway sealed. Its caller can send it on whole, and cannot read it.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from router.audit import AuditLog
from router.exact import exactjson
from router.exact.typed import File
from router.gateway.call import Call
from router.model.errors import AuditUnavailable, InvalidArguments
from router.model.handles import HANDLE, name_in
from router.model.results import CallResult
from router.openapi import OperationSpec, RequestBody, decode_reply, media
from router.openapi.lenient import as_list
from router.openapi.negotiation import CONTENT_TYPE, body_as, given
from router.openapi.serialize import map_leaves
from router.openapi.shapes import Shapes

SEALED = "router-sealed-file-1."
_SEAL = SEALED.encode()
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{16,}={0,2}")
_SHORT_TEXT = 200


def file_of(call: Call, result: CallResult) -> File | None:
    """Return a result that is not JSON as a file, byte for byte as the provider sent it."""
    data, label = result.data, result.headers.get("content-type")
    if not isinstance(data, str | bytes) or media.kind_of(label or "") == "json":
        return None
    if isinstance(data, str):
        # The body will do only if it reads as the result does, so that nothing scrubbed from it comes back.
        body, text, data = call.history.last_body, data, data.encode()
        with suppress(ValueError):
            data = body if decode_reply(label, body) == text else data
    return File(data, result.media_type or media.BINARY, name_in(result.headers))


@dataclass(frozen=True)
class Seals:
    """Encrypts a file for one agent and user. Nothing is stored, so any replica can open it."""

    _audit: AuditLog

    def seal(self, call: Call, file: File, classes: Collection[str]) -> bytes:
        """Return the sealed content of a file that may hold values of these personal classes."""
        return _SEAL + self._audit.keys.encrypt(_owner(call.caller.agent, call.caller.user), [file, sorted(classes)])

    def opened(self, call: Call) -> Call:
        """Return the call with the real files in place of sealed ones. Raises InvalidArguments for another's."""
        classes: set[str] = set()

        def unseal(file: File) -> File:
            if not (isinstance(file.content, bytes) and file.content.startswith(_SEAL)):
                return file
            if (found := unsealed(self._audit, call.caller.agent, call.caller.user, file.content)) is None:
                message = "A sealed file was altered, or is another caller's."
                raise InvalidArguments(message, hint="Download the file again.")
            real, held = found
            classes.update(held)
            return real

        arguments = map_leaves(dict(call.arguments), File, unseal)
        return replace(call, arguments=arguments, classes_in_files=frozenset(classes))


def unsealed(audit: AuditLog, agent: str, user: str | None, content: bytes) -> tuple[File, list[str]] | None:
    """Return a sealed file with its personal classes, or None unless the content was sealed for this agent and user."""
    if content.startswith(_SEAL):
        with suppress(AuditUnavailable):
            file, classes = audit.keys.decrypt(_owner(agent, user), content.removeprefix(_SEAL), from_caller=True)
            return file, classes
    return None


def _owner(agent: str, user: str | None) -> str:
    return "file:" + exactjson.content_hash([agent, user])


def with_files_encoded(operation: OperationSpec, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a model's arguments with each file in the form that its place takes.

    Raises InvalidArguments for text that only stands for a file, which would be uploaded in its place.
    """
    body, value = operation.body, arguments.get("body")
    if body is None or value is None:
        return arguments
    body = body_as(operation, given(operation, arguments, CONTENT_TYPE), value) or body
    for place, content in _file_places(body, value, operation.context.shapes):
        if isinstance(content, str) and (what := _file_substitute(content)):
            raise InvalidArguments(
                f"`{place}` takes a file, and was given {what}. That text would be uploaded as if it were the file.",
                hint='Download the file with call_api, and give that reply\'s file["handle"] to call_api.',
                argument=place,
            )
    if media.kind_of(body.media_type) in ("json", "form") and not isinstance(value, File):
        # There a file is a field, and bytes are written as Base64.
        return {**arguments, "body": map_leaves(value, File, lambda file: file.content)}
    return arguments


def _file_places(body: RequestBody, value: Any, shapes: Shapes) -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each place whose content is sent as it is, as a file."""
    kind = media.kind_of(body.media_type)
    if kind == "multipart" and isinstance(value, dict):
        members = shapes.members(body.written_schema)
        for name, part in value.items():
            shape = shapes.of(members.get(name))
            if shape.is_binary or shapes.of(shape.keywords.get("items")).is_binary:
                yield from ((f"body.{name}", item) for item in as_list(part))
    elif kind != "json":
        shape = shapes.of(body.written_schema)
        takes_base64 = shape.keywords.get("format") in ("byte", "base64") or "contentEncoding" in shape.keywords
        if shape.is_binary or (kind == "binary" and not takes_base64):
            yield "body", value


def _file_substitute(text: str) -> str | None:
    if HANDLE.search(text) and len(text) < _SHORT_TEXT:
        return "a file's handle as text"
    lines = text.strip().splitlines()
    joined = "".join(lines)
    # Encoded bytes have both cases, which a column of ids or figures seldom has.
    is_base64 = _BASE64.fullmatch(joined) and joined not in (joined.lower(), joined.upper())
    is_wrapped_evenly = len(lines) <= 1 or (len({len(line) for line in lines[:-1]}) == 1 and len(lines[0]) >= 60)
    return "Base64 text" if _DATA_URL.match(text) or (is_base64 and is_wrapped_evenly) else None
