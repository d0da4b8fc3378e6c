"""Converts a Postman collection, version 2.0 or 2.1, to an OpenAPI document.

The document takes names, descriptions and shapes. It takes no example's value, since any of them may be a secret.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from router.formats import postman_requests as parts
from router.formats.postman_requests import Url, mappings, text
from router.formats.postman_secrets import Secrets, attributes
from router.formats.samples import schema_of
from router.model.errors import InvalidSpec
from router.openapi.lenient import Node, as_mapping
from router.openapi.values import PLACEHOLDER

_METHODS = ("get", "head", "options", "post", "put", "patch", "delete")
_SET_BY_THE_ROUTER = ("accept", "accept-encoding", "connection", "content-length", "content-type", "cookie", "host")
_CREDENTIAL = re.compile(
    r"(?i).*(api|access|auth|subscription|private|client|secret)[-_]?(key|token|secret)|(x-)?(token|password)|key|appid"
)
_VERSION_NAME, _VERSION = re.compile(r"(?i).*version|x-v|v"), re.compile(r"v?\d[\d.-]{0,10}(-?preview|-?beta)?")
_BEARER = {"type": "http", "scheme": "bearer"}
_EXPORT_HINT = "Export the collection from Postman as version 2.1."


def convert(document: Node, source: str) -> tuple[Node, tuple[str, ...]]:
    """Return a collection's OpenAPI document, and notes on what was left out. Raises InvalidSpec."""
    # Postman's own API wraps a collection in an object.
    collection = as_mapping(document.get("collection")) or document
    schema = text(as_mapping(collection.get("info")).get("schema"))
    if "info" not in collection or re.search(r"/v(?!2\.[01]\b)\d", schema):
        raise InvalidSpec(f"{source} is a Postman collection, but not of version 2.0 or 2.1.", hint=_EXPORT_HINT)
    converter = _Converter(collection)
    converted = converter.document()
    if not converted["paths"]:
        raise InvalidSpec(f"{source} is a Postman collection without a request that has a URL.", hint=_EXPORT_HINT)
    return converted, tuple(converter.notes)


@dataclass(frozen=True)
class _Scope:
    """What a request inherits from the collection and its folders."""

    folders: tuple[str, ...] = ()
    auth: Node = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Request:
    name: str
    request: Node
    url: Url
    replies: list[Node]
    scope: _Scope


class _Converter:
    def __init__(self, collection: Node) -> None:
        self.notes: dict[str, None] = {}
        self._collection = collection
        self._secrets = Secrets(collection)
        self._schemes: dict[str, Node] = {}
        self._ids: set[str] = set()
        self._scripts = 0

    def document(self) -> Node:
        groups = self._by_address()
        servers = Counter(group[0].url.server for group in groups.values())
        usual = servers.most_common(1)[0][0] if servers else None
        # An operation whose server is unknown must not inherit another's.
        usual = None if None in servers else usual
        paths: dict[str, Node] = {}
        spelling: dict[str, str] = {}
        for (method, shape), group in groups.items():
            path, server = spelling.setdefault(shape, group[0].url.path), group[0].url.server
            own = {"servers": [{"url": server}]} if server != usual else {}
            paths.setdefault(path, {})[method] = self._operation(method, path, group) | own
        if len(servers) > 1:
            self._note("The requests go to several servers. Check that each may be given the API's credential.")
        if self._scripts:
            self._note(f"The collection's scripts ({self._scripts}) are ignored. Use `oauth`, `signature` or `bind`.")
        if self._secrets.found:
            self._note("Values that look like secrets were left out. Give a `credential` in a manifest.")
        info = as_mapping(self._collection["info"])
        title, description = self._prose(info.get("name")) or "Collection", self._prose(info.get("description"))
        return {
            "openapi": "3.1.0",
            "info": {"title": title, "description": description, "version": "1"},
            **({"servers": [{"url": usual}]} if usual else {}),
            "paths": paths,
            "components": {"securitySchemes": self._schemes},
        }

    def _by_address(self) -> dict[tuple[str, str], list[_Request]]:
        """Group the requests that are examples of one operation."""
        groups: dict[tuple[str, str], list[_Request]] = {}
        for request in self._requests(self._collection, _Scope()):
            method = text(request.request.get("method")).strip().lower() or "get"
            if method not in _METHODS:
                self._note(f"The request {request.name!r} was left out, since its method is not supported.")
                continue
            group = groups.setdefault((method, re.sub(r"{[^{}]*}", "{}", request.url.path)), [])
            if group and group[0].url.server != request.url.server:
                self._note(
                    f"The request {request.name!r} was left out: {group[0].name!r} has its path on another host."
                )
            else:
                group.append(request)
        return groups

    def _requests(self, item: Node, above: _Scope) -> Iterator[_Request]:
        given = item.get("request")
        request, name = {"url": given} if isinstance(given, str) else as_mapping(given), self._prose(item.get("name"))
        scope = self._scope(item, request, above)
        scripts = (as_mapping(event.get("script")).get("exec") for event in mappings(item.get("event")))
        self._scripts += sum(any(script) if isinstance(script, list) else bool(script) for script in scripts)
        if given is None:
            inside = replace(scope, folders=(*scope.folders, name)) if name else scope
            for child in mappings(item.get("item")):
                yield from self._requests(child, inside)
        elif url := parts.url_of(request, scope.variables, self._secrets):
            if url.hides_text:
                self._note(
                    f"A part of the path {url.path} may be a secret, so it was made a parameter. `bind` can set it."
                )
            described = {"description": item.get("description")} | request
            yield _Request(name, described, url, mappings(item.get("response")), scope)
        else:
            self._note(f"The request {name!r} was left out, since it has no URL.")

    def _scope(self, item: Node, request: Node, above: _Scope) -> _Scope:
        auth = as_mapping(request.get("auth") or item.get("auth"))
        variables = {
            name: text(variable.get("value"))
            for variable in mappings(item.get("variable"))
            if (name := text(variable.get("key") or variable.get("id"))) not in self._secrets.variables
            and not variable.get("disabled")
        }
        inherits = auth.get("type") in (None, "inherit")
        return _Scope(above.folders, above.auth if inherits else auth, above.variables | variables)

    def _operation(self, method: str, path: str, group: list[_Request]) -> Node:
        first = group[0]
        replies = [reply for request in group for reply in request.replies]
        examples = [request.request for request in group] + [
            as_mapping(reply.get("originalRequest")) for reply in replies
        ]
        names = list(dict.fromkeys(request.name for request in group if request.name))
        description = self._prose(first.request.get("description"))
        operation: Node = {
            "summary": first.name,
            "description": f"{description}\n\nExamples: {'; '.join(names)}".strip() if names[1:] else description,
            "tags": list(first.scope.folders),
            "parameters": [*self._path_parameters(path, first), *self._parameters(group)],
            "responses": self._responses(replies),
        }
        # Several requests are each named for their own case, so the id then comes from the method and path.
        if len(names) == 1 and (name := _camel_case(names[0])) and name not in self._ids:
            self._ids.add(name)
            operation["operationId"] = name
        if method not in ("get", "head") and (content := self._request_content(examples)):
            required = all(parts.body_of(request.request) for request in group)
            operation["requestBody"] = {"required": required, "content": content}
        # A collection often shows a call without its credential too, to show the refusal.
        if security := next(filter(None, map(self._security, group)), None):
            operation["security"] = [security]
        elif first.scope.auth.get("type") == "noauth":
            operation["security"] = []
        return operation

    def _path_parameters(self, path: str, request: _Request) -> Iterator[Node]:
        described = {text(variable.get("key")): variable.get("description") for variable in request.url.variables}
        for name in dict.fromkeys(PLACEHOLDER.findall(path)):
            description, schema = self._prose(described.get(name)), {"type": "string"}
            yield {"name": name, "in": "path", "required": True, "description": description, "schema": schema}

    def _parameters(self, group: list[_Request]) -> Iterator[Node]:
        seen: set[tuple[str, str]] = set()
        for request in group:
            key_name = text(attributes(request.scope.auth).get("key")).lower()
            for place, name, entry in self._entries(request):
                key = place, name.lower() if place == "header" else name
                if key in seen or _is_credential(name) or name.lower() == key_name:
                    continue
                seen.add(key)
                schema: Node = {"type": ["string", "number", "boolean"]}
                if sum(other.get("key") == name for other in request.url.query) > 1:
                    schema = {"type": [*schema["type"], "array"], "items": schema}
                parameter: Node = {"name": name, "in": place, "description": self._prose(entry.get("description"))}
                value = parts.filled(text(entry.get("value")), request.scope.variables)
                is_version = _VERSION_NAME.fullmatch(name) and _VERSION.fullmatch(value)
                if is_version and not entry.get("disabled") and not self._secrets.are_in(value):
                    parameter, schema = parameter | {"required": True}, schema | {"default": value}
                yield parameter | {"schema": schema}

    def _entries(self, request: _Request) -> Iterator[tuple[str, str, Node]]:
        """Yield the place, name and entry of each query parameter and header."""
        for place, entries in (("query", request.url.query), ("header", parts.headers_of(request.request))):
            for entry in entries:
                name = text(entry.get("key")).strip()
                is_ours = place == "header" and name.lower() in _SET_BY_THE_ROUTER
                if name and not is_ours and not self._is_data(name):
                    yield place, name, entry

    def _request_content(self, requests: list[Node]) -> Node:
        bodies = [(body, parts.is_form(request)) for request in requests if (body := parts.body_of(request))]
        content = self._content([body for body, is_form in bodies if not is_form])
        for media_type, fields in (body for body, is_form in bodies if is_form):
            schema = content.setdefault(media_type, {"schema": {}})["schema"]
            schema["type"] = "object"
            for entry in fields:
                if (name := text(entry.get("key"))) and not self._is_data(name):
                    kind = {"type": "string", "format": "binary"} if entry.get("type") == "file" else {}
                    described = kind | {"description": self._prose(entry.get("description"))}
                    schema.setdefault("properties", {}).setdefault(name, described)
        return content

    def _responses(self, replies: list[Node]) -> Node:
        bodies: dict[str, list[tuple[str, Any]]] = {"2XX": []}
        for reply in replies:
            code = text(reply.get("code"))
            # One saved 200 does not show that the API never answers 201.
            status = code if re.fullmatch(r"[345]\d\d", code) else "2XX"
            body = parts.sample_of(reply, text(reply.get("body")), reply.get("_postman_previewlanguage"))
            bodies.setdefault(status, []).extend([body] if body else [])
        return {
            status: {"description": "Success" if status == "2XX" else f"HTTP {status}"}
            | ({"content": self._content(samples)} if samples else {})
            for status, samples in bodies.items()
        }

    def _content(self, bodies: list[tuple[str, Any]]) -> Node:
        samples: dict[str, list[Any]] = {}
        for media_type, sample in bodies:
            samples.setdefault(media_type, []).extend([] if sample is None else [sample])
        return {media_type: {"schema": schema_of(values, self._is_data)} for media_type, values in samples.items()}

    def _security(self, request: _Request) -> dict[str, list[str]]:
        """Return the schemes that a request uses together: its `auth`, and keys that are written into it."""
        schemes = self._auth_scheme(request.scope)
        for place, name, entry in self._entries(request):
            if entry.get("disabled") or not _is_credential(name):
                continue
            word = text(entry.get("value")).partition(" ")[0].lower()
            if name.lower() == "authorization" and word in ("basic", "bearer"):
                schemes = schemes or {word: {"type": "http", "scheme": word}}
            elif name.lower() != "authorization" or not schemes:
                schemes |= _key_scheme(name, place)
        self._schemes = schemes | self._schemes
        return {name: [] for name in schemes}

    def _auth_scheme(self, scope: _Scope) -> dict[str, Node]:
        kind, settings = text(scope.auth.get("type")), attributes(scope.auth)
        if kind in ("", "noauth"):
            return {}
        if kind == "apikey":
            name = parts.filled(text(settings.get("key")), scope.variables)
            name = "X-API-Key" if not name or self._is_data(name) else name
            return _key_scheme(name, "query" if settings.get("in") == "query" else "header")
        if kind == "oauth2" and settings.get("grant_type") == "client_credentials":
            url = parts.filled(text(settings.get("accessTokenUrl")), scope.variables)
            if token_url := parts.public_url(url, self._secrets):
                flows = {"clientCredentials": {"tokenUrl": token_url, "scopes": {}}}
                return {"oauth2": {"type": "oauth2", "flows": flows}}
        if kind in ("bearer", "oauth2", "jwt"):
            return {"bearer": _BEARER}
        if kind != "basic":
            kind = self._prose(kind)
            self._note(f"Postman's `{kind}` authentication is not supported. Give `auth` or `signature` in a manifest.")
        return {kind: {"type": "http", "scheme": kind}}

    def _is_data(self, name: str) -> bool:
        return "{{" in name or parts.is_identifier(name) or self._secrets.are_in(name)

    def _prose(self, value: Any) -> str:
        return self._secrets.removed_from(text(value)).strip()

    def _note(self, note: str) -> None:
        self.notes[note] = None


def _is_credential(name: str) -> bool:
    return name.lower() == "authorization" or bool(_CREDENTIAL.fullmatch(name))


def _key_scheme(name: str, place: str) -> dict[str, Node]:
    label = re.sub(r"[^\w.-]", "_", name) + ("-query" if place == "query" else "")
    return {label: {"type": "apiKey", "in": place, "name": name}}


def _camel_case(name: str) -> str:
    first, *rest = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name))[:12] or [""]
    first = first.lower() if first.isupper() else first[:1].lower() + first[1:]
    return "".join([first, *(word[0].upper() + word[1:] for word in rest)])
