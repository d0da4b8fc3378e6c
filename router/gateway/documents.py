"""The facts of a body that is not in the form for which the manifest's expressions were written.

Such a body could carry an amount where no expression looks. So its facts are read from the document itself, if that
is a pain.001 payment, and otherwise the call is denied, even where the fact is optional.
"""

from collections.abc import Collection, Mapping
from typing import Any

from router.config.manifest import Fact
from router.exact.typed import File
from router.gateway.pain001 import read_transfers
from router.model.errors import Denied
from router.openapi import OperationSpec, RequestBody, media
from router.openapi.bodies import encode_body
from router.openapi.negotiation import CONTENT_TYPE, body_as, given
from router.openapi.serialize import to_plain

_PLAIN_CHARSETS = (None, "utf-8", "us-ascii", "iso-8859-1")
"""Markup and digits are the same bytes in all of these, so it does not matter which one a provider assumes."""


def is_in_another_form(operation: OperationSpec, arguments: Mapping[str, Any], fields: Collection[str]) -> bool:
    """Tell whether expressions that start at these fields of the body could miss what the body says."""
    usual, value = operation.body, arguments.get("body")
    if usual is None or value is None:
        return False
    shapes, sent = operation.context.shapes, _sent_as(operation, usual, arguments)
    is_named = sent is not usual and given(operation, arguments, CONTENT_TYPE) is not None
    is_declared = not shapes.members(usual.written_schema).keys().isdisjoint(fields)
    if isinstance(value, str | bytes | bytearray | memoryview | File):
        return is_named or is_declared or media.kind_of(sent.media_type) in ("json", "multipart")
    if sent.written_schema == usual.written_schema:
        return is_named and "json-patch" in sent.media_type
    return (is_named or _xml_parts(value) != []) and shapes.members(sent.written_schema).keys().isdisjoint(fields)


def document_fact(operation: OperationSpec, arguments: Mapping[str, Any], name: str, fact: Fact) -> Any:
    """Return the fact `amount` or `payee` of a pain.001 payment. Raises Denied for any other fact or document."""
    assert operation.body
    try:
        if not ((name == "amount" and fact.money) or (name == "payee" and fact.string)):
            raise ValueError("only `amount` and `payee` can be read from a document")
        transfers = read_transfers(_document(operation, operation.body, arguments))
        if name == "amount":
            return {"amount": transfers.total, "currency": transfers.currency}
        if len(transfers.payees) > 1 and not fact.optional:
            raise ValueError("it has several payees")
    except ValueError as error:
        raise Denied(
            f"The fact `{name}` cannot be read from this body, so policy cannot check the call: {error}.",
            hint=f"Send the body as {operation.body.media_type} data, or as a plain pain.001 document.",
        ) from None
    return min(transfers.payees) if len(transfers.payees) == 1 else None


def _sent_as(operation: OperationSpec, usual: RequestBody, arguments: Mapping[str, Any]) -> RequestBody:
    return body_as(operation, given(operation, arguments, CONTENT_TYPE), arguments["body"]) or usual


def _document(operation: OperationSpec, usual: RequestBody, arguments: Mapping[str, Any]) -> bytes:
    """Return the XML as the provider receives it: the whole body, or the one part of a form that holds some."""
    value, sent = to_plain(arguments["body"], "body"), _sent_as(operation, usual, arguments)
    if isinstance(value, dict) and media.kind_of(sent.media_type) == "multipart":
        if len(parts := _xml_parts(value)) != 1:
            raise ValueError("it has no single part that is a pain.001 credit transfer")
        label, content = parts[0]
    else:
        label, content = encode_body(sent, value, operation.context.shapes)
    charset = media.charset_of(label)
    if (charset and charset.lower()) not in _PLAIN_CHARSETS:
        raise ValueError("its character set must be UTF-8 or ISO-8859-1")
    return content


def _xml_parts(value: Any) -> list[tuple[str, bytes]]:
    """Return the media type and the content of each field that holds markup."""
    parts = []
    for field in value.values() if isinstance(value, Mapping) else ():
        for part in field if isinstance(field, list | tuple) else [field]:
            label, content = (part.media_type, part.content) if isinstance(part, File) else ("", part)
            content = content.encode(errors="replace") if isinstance(content, str) else content
            if isinstance(content, bytes) and content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<"):
                parts.append((label, content))
    return parts
