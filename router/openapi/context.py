"""Reads what all the operations of one document share: paths, servers and security schemes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from router.openapi.inputs import InputReader
from router.openapi.lenient import Node, as_list, as_mapping, as_text
from router.openapi.refs import AZURE_PATHS, Resolver
from router.openapi.shapes import Shapes
from router.openapi.values import PLACEHOLDER, PathTemplate, SchemeKind, SecurityScheme


def read_servers(resolver: Resolver, written: Any) -> tuple[str, ...]:
    """Read OpenAPI 3 servers, with variables at their defaults. A variable without one stays a placeholder."""
    servers = (resolver.follow(server) for server in as_list(resolver.follow(written)))
    urls = (server.strip() if isinstance(server, str) else _server_url(as_mapping(server)) for server in servers)
    return tuple(dict.fromkeys(url for url in urls if url))


def swagger_servers(document: Node, schemes: Any) -> tuple[str, ...]:
    """Read Swagger 2 servers. With no host, the base path is relative to wherever the spec was served from."""
    base_path = as_text(document.get("basePath")).strip()
    if base_path and not base_path.startswith("/"):
        base_path = f"/{base_path}"
    host = as_text(document.get("host")).strip().rstrip("/")
    if not host:
        return (base_path,) if base_path else ()
    if re.match("https?://", host):
        return (host + base_path,)
    declared = {as_text(scheme).lower() for scheme in as_list(schemes)}
    usable = [scheme for scheme in ("https", "http") if scheme in declared] or ["https"]
    return tuple(f"{scheme}://{host}{base_path}" for scheme in usable)


def _server_url(server: Node) -> str:
    def default(match: re.Match[str]) -> str:
        variable = as_mapping(as_mapping(server.get("variables")).get(match[1]))
        values = as_list(variable.get("default")) + as_list(variable.get("enum"))
        return as_text(values[0]) if values else match[0]

    return PLACEHOLDER.sub(default, as_text(server.get("url")).strip())


Security = tuple[tuple[SecurityScheme, ...], ...]

_KINDS: dict[str, SchemeKind] = {
    "apikey": "apiKey",
    "basic": "basic",
    "bearer": "bearer",
    "oauth2": "oauth2",
    "openidconnect": "openIdConnect",
    "mutualtls": "mutualTLS",
}


def declared_schemes(resolver: Resolver) -> Node:
    """Return the security schemes as written, from wherever Swagger 2 or OpenAPI 3 keeps them."""
    components = resolver.mapping(resolver.document.get("components"))
    swagger = resolver.mapping(resolver.document.get("securityDefinitions"))
    return swagger | resolver.mapping(components.get("securitySchemes"))


def read_schemes(resolver: Resolver) -> dict[str, SecurityScheme]:
    return {name: _scheme(name, resolver.mapping(node)) for name, node in declared_schemes(resolver).items()}


def read_security(written: Any, schemes: Mapping[str, SecurityScheme]) -> Security | None:
    """Read a `security` list as alternatives, each of schemes needed together. An empty one means anonymous."""
    if written is None:
        return None
    # A bare name in place of `name: []` is a common mistake.
    options: list[Any] = [{option: []} if isinstance(option, str) else option for option in as_list(written)]
    return tuple(
        tuple(_needed(name, scopes, schemes) for name, scopes in as_mapping(option).items()) for option in options
    )


def _needed(name: str, scopes: Any, schemes: Mapping[str, SecurityScheme]) -> SecurityScheme:
    scheme = schemes.get(name) or SecurityScheme(name=name, kind="other")
    wanted = tuple(as_text(scope) for scope in as_list(scopes))
    return scheme if wanted == scheme.scopes else replace(scheme, scopes=wanted)


def _scheme(name: str, node: Node) -> SecurityScheme:
    written = as_text(node.get("type")).lower()
    kind = _KINDS.get(as_text(node.get("scheme")).lower() if written == "http" else written, "other")
    if kind == "apiKey":
        location, parameter = as_text(node.get("in")).lower() or "header", as_text(node.get("name")).strip()
        if not parameter or location not in ("header", "query", "cookie"):
            return SecurityScheme(name=name, kind="other")
        return SecurityScheme(name=name, kind=kind, location=location, parameter=parameter)
    by_name = as_mapping(node.get("flows"))
    # The router acts as a client in its own right, so that flow's token URL comes first.
    flows = [as_mapping(flow) for flow in (by_name.get("clientCredentials"), node, *by_name.values())]
    token_url = next((url for flow in flows if (url := as_text(flow.get("tokenUrl")))), None)
    scopes = dict.fromkeys(scope for flow in flows for scope in as_mapping(flow.get("scopes")))
    return SecurityScheme(name=name, kind=kind, scopes=tuple(scopes), token_url=token_url)


_METHODS = frozenset({"get", "put", "post", "delete", "options", "head", "patch", "trace", "query"})


def operations_in(path_item: Node) -> Node:
    """Return the operations of a path item as written, by upper-case method."""
    found = {key.upper(): node for key, node in path_item.items() if key.lower() in _METHODS}
    for method, node in as_mapping(path_item.get("additionalOperations")).items():
        if method.replace("-", "").isalpha() and method.isascii():
            found.setdefault(method.upper(), node)
    return found


class SpecContext:
    """One document with its reference resolver, its caches and its top-level defaults."""

    def __init__(self, document: Node, dialect: str, dumped: bytes | None) -> None:
        self.document = document
        self.dialect = dialect
        """One of 2.0, 3.0, 3.1 and 3.2."""
        self.resolver = Resolver(document, dumped)
        self.shapes = Shapes(self.resolver)
        paths, azure = (self.resolver.mapping(document.get(key)) for key in ("paths", AZURE_PATHS))
        self.azure_paths = {path: item for path, item in azure.items() if path not in paths}
        self.paths = paths | self.azure_paths
        self.schemes = read_schemes(self.resolver)
        self.security = read_security(self.resolver.follow(document.get("security")), self.schemes)
        self.inputs = InputReader(self.resolver, self.schemes.values(), swagger=dialect == "2.0")
        declared = read_servers(self.resolver, document.get("servers"))
        self.servers = declared or swagger_servers(document, document.get("schemes"))

    def template(self, path: str) -> PathTemplate:
        """Parse a path key. The query of an Azure key only tells operations apart, as a fragment does."""
        return PathTemplate.parse(path.replace("?", "#", 1) if path in self.azure_paths else path)

    @cached_property
    def equivalent_paths(self) -> dict[str, list[str]]:
        """Group path keys that differ only in their placeholders' names, which is forbidden but happens."""
        by_identity: dict[str, list[str]] = {}
        for path in self.paths:
            by_identity.setdefault(self.template(path).identity(), []).append(path)
        return {identity: sorted(paths) for identity, paths in by_identity.items() if len(paths) > 1}
