"""The parts of an operation, in one form for every version of the specification."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import unquote_plus

SchemeKind = Literal["apiKey", "basic", "bearer", "oauth2", "openIdConnect", "mutualTLS", "other"]


@dataclass(frozen=True, slots=True)
class Style:
    """How a value is written as text. Swagger's collection formats are given in these terms too."""

    name: str
    explode: bool = False
    separator: str = ","
    allow_reserved: bool = False
    keeps_slashes: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Parameter:
    """One path, query, header or cookie parameter of an operation."""

    name: str
    location: str
    """One of path, query, header, cookie and querystring."""
    argument: str
    """What a caller writes: the name, or `location.name` where names clash."""
    required: bool
    description: str
    schema: Mapping[str, Any]
    """With a reference at its top followed; those deeper down are left."""
    style: Style
    media_type: str | None = None
    """Set when the value is sent as a document of this type, in place of a style."""
    written_schema: Any = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class FieldEncoding:
    """How one field of a form or multipart body is written."""

    style: Style | None = None
    media_type: str | None = None
    declared: tuple[str, ...] = ()
    """Every media type or range that a file in it may have."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestBody:
    """The body that an operation takes."""

    required: bool
    media_type: str
    """The usual one of those declared: JSON where there is a choice."""
    schema: Mapping[str, Any]
    description: str = ""
    encodings: Mapping[str, FieldEncoding] = field(default_factory=dict)
    written_schema: Any = field(default=None, repr=False)
    declared: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Every media type or range that the spec lists, with its schema as written."""
    multipart: "RequestBody | None" = field(default=None, repr=False)
    """What is sent in its place when a field is a file, if the spec offers that too."""
    others: Mapping[str, "RequestBody"] = field(default_factory=dict, repr=False)
    """The body in each of the other declared types, the preferred first."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DeclaredResponse:
    """A success response that the spec declares."""

    status: str
    media_type: str | None
    description: str
    written_schema: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class SecurityScheme:
    """One way to authenticate that the spec declares."""

    name: str
    kind: SchemeKind
    location: str | None = None
    """Where an API key goes: header, query or cookie."""
    parameter: str | None = None
    """The name that an API key goes under."""
    scopes: tuple[str, ...] = ()
    """On an operation, those that it needs; on the spec, all that are declared."""
    token_url: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Link:
    """An operation that a reply feeds, named by its id or by its method and path."""

    operation_id: str | None
    method: str | None
    path: str | None
    parameters: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class HttpRequest:
    """A request as it goes on the wire, before the server's address and the credential are added."""

    method: str
    path: str
    """Percent-encoded, starting with a slash, and relative to the server URL."""
    query: str
    """Percent-encoded, without the question mark."""
    headers: tuple[tuple[str, str], ...]
    body: bytes | None

    def url(self, server: str) -> str:
        return f"{server}{self.path}{'?' if self.query else ''}{self.query}"


PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_QUERY_EXPANSION = re.compile(r"\{[?&][^{}]*\}")


@dataclass(frozen=True, slots=True)
class PathTemplate:
    """A parsed key of `paths`. Authors add `?fixed=query` or `#fragment` to tell apart operations on one path."""

    path: str
    query: tuple[str, ...]
    """Each `name=value` as written."""
    fragment: str

    @classmethod
    def parse(cls, key: str) -> "PathTemplate":
        rest, _, fragment = _QUERY_EXPANSION.sub("", key.strip()).partition("#")
        path, _, query = rest.partition("?")
        pairs = tuple(pair for pair in query.split("&") if pair) if query else ()
        return cls(path if path.startswith("/") else f"/{path}", pairs, fragment)

    def identity(self) -> str:
        """Return a key that ignores the names of placeholders and the order of the fixed query."""
        query = "?" + "&".join(sorted(self.query)) if self.query else ""
        return PLACEHOLDER.sub("{}", self.path + query) + (self.fragment and f"#{self.fragment}")

    def fixed_values(self) -> dict[str, str]:
        """Return the decoded query values that the path key fixes."""
        pairs = (pair.partition("=") for pair in self.query if "{" not in pair)
        return {unquote_plus(name): unquote_plus(value) for name, _, value in pairs if value}


def parameter_name(placeholder: str) -> str:
    """Strip the mark from a placeholder that spans segments, which gateways write `{name+}` or `{+name}`."""
    return placeholder.strip("+* ")
