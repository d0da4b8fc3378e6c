"""Reads the parts of one Postman request or saved reply, in each of the forms that versions 2.0 and 2.1 allow."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from router.config.access import check_url
from router.exact import exactjson
from router.formats.postman_secrets import VARIABLE, Secrets
from router.openapi.lenient import Node, as_mapping
from router.openapi.limits import MAX_NESTING
from router.openapi.media import BINARY, FORM, JSON, MULTIPART

_MAX_URL_LENGTH = 4000
_ID = re.compile(r"\d{5,}|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
# OData writes an annotation, such as `items@odata.count`, like an address.
_EMAIL = re.compile(r"[\w.+-]+(?:@|%40)(?!odata\.)(?:[\w-]+\.)+[A-Za-z]{2,}")
_SESSION = re.compile(r"(?i);j?sessionid=[^;/]*")
_NOT_JSON = re.compile(r'("(?:[^"\\]|\\.)*+"?)|({{[^{}]*}})|//[^\n]*|/\*.*?(?:\*/|\Z)|,(?=\s*[}\]])', re.DOTALL)
_FORMS = {"urlencoded": FORM, "formdata": MULTIPART}
_LANGUAGES = {"json": JSON, "xml": "application/xml", "html": "text/html"}


def mappings(value: Any) -> list[Node]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text(value: Any) -> str:
    """Return a text, which a description may wrap as its `content`."""
    value = value.get("content") if isinstance(value, dict) else value
    return "" if value is None or isinstance(value, dict | list) else str(value)


def headers_of(message: Node) -> list[Node]:
    if isinstance(given := message.get("header"), str):
        pairs = (line.partition(":") for line in given.splitlines())
        return [{"key": name.strip(), "value": value.strip()} for name, colon, value in pairs if colon]
    return mappings(given)


def is_identifier(name: str) -> bool:
    """Tell whether a key or a part of a path identifies one record: a long number, a UUID or an email address."""
    return bool(_ID.fullmatch(name) or _EMAIL.fullmatch(name))


def filled(template: str, variables: dict[str, str]) -> str:
    """Put in the variables that have a value, also those within others."""
    for _ in range(5):
        template = VARIABLE.sub(lambda found: variables.get(found[1]) or found[0], template)[:_MAX_URL_LENGTH]
    return template


def public_url(url: str, secrets: Secrets) -> str | None:
    """Return a URL without its user, password and query, or None if it is incomplete or may hold a secret."""
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")
        return None if "{" in url or secrets.are_in(url) else check_url(url)
    except ValueError:
        return None


@dataclass(frozen=True)
class Url:
    server: str | None
    path: str
    """As OpenAPI writes it, with `{name}` for each variable."""
    query: list[Node]
    variables: list[Node]
    hides_text: bool
    """Whether a parameter of the path stands for text that may be a secret."""


def url_of(request: Node, variables: dict[str, str], secrets: Secrets) -> Url | None:
    """Split a request's URL. Variables are filled in for its server, and become parameters in its path."""
    url = as_mapping(given := request.get("url"))
    raw, _, query = text(url.get("raw") if url else given).strip().partition("#")[0].partition("?")
    if url.get("host"):
        scheme, port = text(url.get("protocol")), text(url.get("port"))
        host, path = _joined(url["host"], "."), _joined(url.get("path"), "/").removeprefix("/")
        raw = f"{scheme and f'{scheme}://'}{host}{port and f':{port}'}/{path}"
    if not raw:
        return None
    origin, path = re.findall(r"(?s)^((?:[^/]*://)?[^/]*)/?(.*)", _SESSION.sub("", raw))[0]
    pairs = [{"key": key, "value": value} for key, value in parse_qsl(query, keep_blank_values=True)]
    return Url(
        server=public_url(filled(origin, variables), secrets) if origin else None,
        path=_path(path, variables, secrets),
        query=mappings(url.get("query")) or pairs,
        variables=mappings(url.get("variable")),
        hides_text=any(secrets.are_in(VARIABLE.sub("", part)) and not _ID.fullmatch(part) for part in path.split("/")),
    )


def _joined(parts: Any, separator: str) -> str:
    if not isinstance(parts, list):
        return text(parts)
    return separator.join(text(part.get("value") if isinstance(part, dict) else part) for part in parts)


def _path(path: str, variables: dict[str, str], secrets: Secrets) -> str:
    def in_place_of(found: re.Match[str]) -> str:
        value = variables.get(found[1], "")
        is_version = "version" in found[1].lower() and re.fullmatch(r"v?\d[\w.-]{0,15}", value)
        return value if is_version else "{" + re.sub(r"[^\w.-]", "", found[1]) + "}"

    segments, ids = [], 0
    for written in path.split("/"):
        segment = re.sub(r"^:([\w-]+)", r"{\1}", VARIABLE.sub(in_place_of, written))
        if is_identifier(segment) or secrets.are_in(re.sub(r"{[^{}]*}", "", segment)):
            ids += 1
            segment = "{id}" if ids == 1 and not re.search(r":id\b|{id}", path) else f"{{id{ids}}}"
        segments.append(segment)
    return "/" + "/".join(segments)


def body_of(request: Node) -> tuple[str, Any] | None:
    """Return the media type of a request's body and a sample of it, or None if it has no body.

    The sample of a form is the list of its fields.
    """
    body = as_mapping(request.get("body"))
    mode = text(body.get("mode"))
    if body.get("disabled"):
        return None
    if mode in _FORMS:
        return (_FORMS[mode], fields) if (fields := mappings(body.get(mode))) else None
    if mode == "graphql":
        return JSON, {"query": "", "variables": {}}
    if mode == "file":
        return _media_type(request) or BINARY, ""
    return sample_of(
        request, text(body.get("raw")), as_mapping(as_mapping(body.get("options")).get("raw")).get("language")
    )


def is_form(request: Node) -> bool:
    return text(as_mapping(request.get("body")).get("mode")) in _FORMS


def sample_of(message: Node, body: str, language: Any) -> tuple[str, Any] | None:
    """Return the media type of a raw body and its value. JSON that cannot be read gives the value None."""
    if not (body := body.strip()):
        return None
    guessed = {"{": JSON, "[": JSON, "<": "application/xml"}.get(body[0], "text/plain")
    media_type = _media_type(message) or _LANGUAGES.get(text(language), guessed)
    if "json" not in media_type:
        return media_type, ""
    # Postman allows comments, and a variable in the place of a value.
    plain = _NOT_JSON.sub(lambda found: found[1] or ("null" if found[2] else ""), body).encode(errors="replace")
    try:
        return media_type, None if exactjson.is_deeper_than(MAX_NESTING // 4, plain) else exactjson.loads(plain)
    except ValueError:
        return media_type, None


def _media_type(message: Node) -> str | None:
    for header in headers_of(message):
        if text(header.get("key")).lower() == "content-type" and not header.get("disabled"):
            value = text(header.get("value")).partition(";")[0].strip().lower()
            return value if re.fullmatch(r"[a-z]+/[\w.+-]+", value) else None
    return None
