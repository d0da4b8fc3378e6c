"""Reading what staff type or upload in a form, and carrying a spec from one form to the next."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from router.exact import exactjson
from router.exact.text import NotText, decode_text
from router.model.errors import InvalidArguments, InvalidSpec
from router.openapi.reply import decode_reply

_FIELD_CHARS = 500_000
"""A form's parser takes at most 1 MB in one field."""


def pack(spec_text: str, max_request_bytes: int) -> list[str]:
    """Compress a spec and split it into form fields."""
    packed = base64.urlsafe_b64encode(zlib.compress(spec_text.encode(errors="replace"))).decode()
    if len(packed) > max_request_bytes * 0.9:
        hint = "Give its URL, or raise `max_request_bytes`."
        raise InvalidArguments("The spec is too large to submit in the form, even when compressed.", hint=hint)
    return [packed[at : at + _FIELD_CHARS] for at in range(0, len(packed), _FIELD_CHARS)]


def unpack(parts: Sequence[str], max_request_bytes: int) -> str:
    """Restore a packed spec, up to the size of an upload, whose text is at most twice as long in UTF-8."""
    inflater, most = zlib.decompressobj(), 2 * max_request_bytes
    try:
        data = inflater.decompress(base64.urlsafe_b64decode("".join(parts)), most)
        if inflater.eof:
            return data.decode()
    except (ValueError, zlib.error):
        pass
    raise InvalidArguments("The spec that came with the form is damaged or too large.", hint="Upload it again.")


def text_of(upload: bytes) -> str:
    """Decode an uploaded file in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    try:
        text = decode_text(upload)
    except NotText as error:
        raise InvalidSpec(f"The file cannot be read: {error}.", hint="Give an OpenAPI spec in YAML or JSON.") from None
    if not text.strip():
        raise InvalidSpec("The file is empty.", hint="Give an OpenAPI spec in YAML or JSON.")
    return text


def texts_of(uploads: Mapping[str, bytes]) -> dict[str, str]:
    """Decode a spec's other files. Its folder may also hold pictures and the like, which are left out."""
    texts = {}
    for path, data in uploads.items():
        with suppress(NotText):
            texts[path.replace("\\", "/")] = decode_text(data)
    return texts


def json_object(text: str, what: str) -> dict[str, Any]:
    """Parse a JSON object that a person typed. A blank field is an empty object."""
    hint = 'Write a JSON object, such as {"name": "value"}.'
    try:
        value = exactjson.loads(text.strip() or "{}")
    except ValueError as error:
        raise InvalidArguments(f"The {what} cannot be read: {error}.", hint=hint) from None
    if not isinstance(value, dict):
        raise InvalidArguments(f"The {what} must be a JSON object.", hint=hint)
    return value


def sample_reply(reply: str) -> Any:
    """Decode a pasted reply of a provider, as JSON or XML if it looks like either."""
    text = reply.removeprefix("\ufeff").strip()
    if not text:
        raise InvalidArguments("The sample reply is empty.", hint="Paste the body of one of the provider's replies.")
    media_type = {"{": "application/json", "[": "application/json", "<": "application/xml"}.get(text[0])
    try:
        return decode_reply(media_type, text.encode(errors="replace"))
    except ValueError as error:
        raise InvalidArguments(f"The sample reply cannot be read: {error}.", hint="Paste the whole body.") from None
