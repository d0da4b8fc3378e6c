"""Builds the exact HTTP request that the specification calls for, from an operation and its arguments."""

import re
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any
from urllib.parse import unquote, unquote_plus

from router.openapi import media, serialize
from router.openapi.arguments import CheckedArguments, check_arguments
from router.openapi.bodies import encode_body, form_pairs
from router.openapi.inputs import PROTECTED_HEADERS, TOKEN
from router.openapi.lenient import shorten
from router.openapi.negotiation import ACCEPT
from router.openapi.operation import OperationSpec
from router.openapi.serialize import Pair, to_json, to_text
from router.openapi.validation import invalid_argument
from router.openapi.values import PLACEHOLDER, HttpRequest, Parameter, Style, parameter_name

_NOTHING: Mapping[str, Any] = MappingProxyType({})
_BAD_SEGMENT = "a path segment cannot be empty, '.' or '..'"
_HEADER_VALUE = re.compile("[ -~]*")
_COOKIE_VALUE = re.compile("[!-:<-~]*")
_path_literal = serialize.keeping(serialize.RESERVED_IN_PATH + "/")
_fixed_path = lru_cache(maxsize=4096)(_path_literal)
_query_literal = serialize.keeping(serialize.RESERVED_IN_QUERY + "=+")


def build_request(
    operation: OperationSpec, arguments: Mapping[str, Any], *, bound: Mapping[str, Any] = _NOTHING
) -> HttpRequest:
    """Check the arguments and write them out. Raises InvalidArguments, which names the argument.

    `bound` holds the router's own values, by `argument`, by `header.NAME` or `query.NAME` where the spec has
    no such parameter, or by `body.a.b`. The caller may supply none of these, even one whose value is None.
    """
    values = check_arguments(operation, arguments, bound)
    writer = _Writer(operation, values)
    for parameter in operation.parameters:
        if parameter.argument in values.by_argument:
            writer.add(parameter, values.by_argument[parameter.argument])
    content = None
    if values.body and "body" in values.by_argument:
        media_type, content = encode_body(values.body, values.by_argument["body"], operation.context.shapes)
        writer.set_header("Content-Type", media_type, "body")
    for location, name, value in values.undeclared:
        writer.add_undeclared(location, name, value)
    return HttpRequest(operation.method, writer.path(), writer.query(), writer.headers(), content)


class _Writer:
    """Collects the pieces of one request."""

    def __init__(self, operation: OperationSpec, values: CheckedArguments) -> None:
        self._operation = operation
        self._hidden = values.hidden
        self._path_values: dict[str, tuple[Parameter, Any]] = {}
        self._query: list[Pair] = []
        self._query_document = ""
        self._cookies: list[Pair] = []
        accept = values.media_types.get(ACCEPT) or operation.accept
        self._headers: dict[str, Pair] = {"accept": (ACCEPT, accept)} if accept else {}

    def add(self, parameter: Parameter, value: Any) -> None:
        if parameter.location == "querystring":
            self._add_query_string(parameter, value)
            return
        if parameter.media_type:
            value = _as_document(parameter.media_type, value)
        if parameter.location == "path":
            self._path_values[parameter.name] = parameter, value
        elif parameter.location == "query":
            named = serialize.pairs(parameter.name, value, parameter.style, serialize.query_escape(parameter.style))
            self._query += self._checked_pairs(parameter, "query", named)
        elif parameter.location == "cookie":
            escape = serialize.verbatim if parameter.style.name == "cookie" else serialize.escape
            self._add_cookies(parameter, serialize.pairs(parameter.name, value, parameter.style, escape))
        else:
            self._add_header(parameter, serialize.expand(parameter.name, value, parameter.style, serialize.verbatim))

    def add_undeclared(self, location: str, name: str, value: Any) -> None:
        argument = f"{location}.{name}"
        if location != "query" and not TOKEN.fullmatch(name):
            raise invalid_argument(argument, f"it is not a legal {location} name")
        if location != "header":
            named = serialize.pairs(name, value, Style("form", explode=True), serialize.escape)
            (self._query if location == "query" else self._cookies).extend(named)
        elif name.lower() in PROTECTED_HEADERS:
            raise invalid_argument(argument, "only the credential or the transport may set it")
        else:
            self.set_header(name, serialize.expand(name, value, Style("simple"), serialize.verbatim), argument)

    def set_header(self, name: str, text: str, argument: str) -> None:
        if not _HEADER_VALUE.fullmatch(text):
            raise invalid_argument(argument, "a header takes only printable ASCII, with no control characters")
        self._headers[name.lower()] = name, text.strip()

    def path(self) -> str:
        if "{" not in (template := self._operation.template.path):
            return _fixed_path(template)
        segments = []
        for segment in template.split("/"):
            filled = self._fill(segment, _path_literal)
            placeholder = PLACEHOLDER.search(segment)
            if placeholder and any(unquote(part) in ("", ".", "..") for part in filled.split("/")):
                argument = self._path_values[parameter_name(placeholder[1])][0].argument
                raise invalid_argument(argument, _BAD_SEGMENT)
            segments.append(filled)
        return "/".join(segments)

    def query(self) -> str:
        given = {name for name, _ in self._query}
        fixed = [
            self._fill(pair, _query_literal)
            for pair in self._operation.template.query
            if unquote_plus(pair.partition("=")[0]) not in given
            and all(parameter_name(name) in self._path_values for name in PLACEHOLDER.findall(pair))
        ]
        written = [f"{_query_name(name)}={text}" for name, text in self._query]
        return "&".join(filter(None, [*fixed, *written, self._query_document]))

    def headers(self) -> tuple[Pair, ...]:
        headers = dict(self._headers)
        if self._cookies:
            cookies = [f"{name}={text}" for name, text in self._cookies]
            headers["cookie"] = "Cookie", "; ".join([*headers.get("cookie", ())[1:], *cookies])
        return tuple(headers.values())

    def _fill(self, template: str, literal: serialize.Escape) -> str:
        pieces = PLACEHOLDER.split(template)
        return "".join(self._expand(piece) if index % 2 else literal(piece) for index, piece in enumerate(pieces))

    def _expand(self, placeholder: str) -> str:
        parameter, value = self._path_values[parameter_name(placeholder)]
        reserved = ":@!$'()*,=/" if parameter.style.keeps_slashes else ":@!$'()*,"
        escape = serialize.keeping(reserved) if parameter.style.allow_reserved else serialize.escape
        text = serialize.expand(parameter.name, value, parameter.style, escape)
        if value in ("", ".", "..") or not text.strip(","):
            raise invalid_argument(parameter.argument, "a path value cannot be empty, '.' or '..'")
        if parameter.style.keeps_slashes:
            return self._multi_segment(parameter, placeholder, text)
        return text.replace("%2F", "/") if "+" in placeholder else text

    def _multi_segment(self, parameter: Parameter, placeholder: str, text: str) -> str:
        """Check a value that the caller has encoded, and in which slashes separate segments."""
        segments = unquote(unquote(text)).replace("\\", "/").split("/")
        if any(segment.partition(";")[0] in (".", "..") for segment in segments):
            raise invalid_argument(parameter.argument, _BAD_SEGMENT)
        # Azure's resource ids begin with the slash that the template has too.
        return text.removeprefix("/") if f"/{{{placeholder}}}" in self._operation.template.path else text

    def _add_header(self, parameter: Parameter, text: str) -> None:
        if parameter.name.lower() == "cookie":
            self._checked_pairs(
                parameter, "cookie", [(cookie.partition("=")[0].strip(), "") for cookie in text.split(";")]
            )
        self.set_header(parameter.name, text, parameter.argument)

    def _add_cookies(self, parameter: Parameter, named: list[Pair]) -> None:
        if not all(TOKEN.fullmatch(name) and _COOKIE_VALUE.fullmatch(text) for name, text in named):
            raise invalid_argument(parameter.argument, "it holds characters that a cookie cannot")
        self._cookies += self._checked_pairs(parameter, "cookie", named)

    def _add_query_string(self, parameter: Parameter, value: Any) -> None:
        if media.kind_of(parameter.media_type or "") != "form":
            self._query_document = serialize.escape(_as_document(parameter.media_type or "", value))
        elif isinstance(value, dict):
            self._query += self._checked_pairs(parameter, "query", list(form_pairs(value, {})))
        else:
            raise invalid_argument(parameter.argument, "give an object of the query's names and values")

    def _checked_pairs(self, parameter: Parameter, location: str, named: list[Pair]) -> list[Pair]:
        """Return the pairs, unless an object's keys would set a value that belongs to another parameter."""
        if parameter.required and not named:
            raise invalid_argument(parameter.argument, "it is required, and an empty one would not be sent")
        own = parameter.name if parameter.location == location else None
        others = {name for name, _ in named if name != own}
        taken = self._names_taken(parameter, location) if others else set()
        for name in others:
            # Many servers ignore case, and read `key[]` as `key`.
            stem = name.partition("[")[0]
            if name.strip().lower() in taken or (stem != own and stem.strip().lower() in taken):
                raise invalid_argument(parameter.argument, f"it may not set the {location} value {shorten(name, 60)!r}")
        return named

    def _names_taken(self, parameter: Parameter, location: str) -> set[str]:
        operation = self._operation
        places = {(other.location, other.name) for other in operation.parameters if other is not parameter}
        places |= operation.context.inputs.key_places | self._hidden.places
        places |= {("query", unquote_plus(pair.partition("=")[0])) for pair in operation.template.query}
        return {name.lower() for where, name in places if where == location}


def _as_document(media_type: str, value: Any) -> str:
    return to_json(value).decode() if media.kind_of(media_type) == "json" else to_text(value)


def _query_name(name: str) -> str:
    # OData servers look for a literal `$filter`, and the character is legal in a query.
    return serialize.escape(name).replace("%24", "$")
