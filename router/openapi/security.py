"""Security schemes, and what each operation needs of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from router.openapi.lenient import Node, as_list, as_mapping, as_text
from router.openapi.refs import Resolver
from router.openapi.values import SchemeKind, SecurityScheme

Security = tuple[tuple[SecurityScheme, ...], ...]

_KINDS: dict[str, SchemeKind] = {
    "apikey": "apiKey",
    "basic": "basic",
    "bearer": "bearer",
    "oauth2": "oauth2",
    "openidconnect": "openIdConnect",
    "mutualtls": "mutualTLS",
}


def read_schemes(resolver: Resolver) -> dict[str, SecurityScheme]:
    components = resolver.mapping(resolver.document.get("components"))
    declared = resolver.mapping(resolver.document.get("securityDefinitions"))
    declared = declared | resolver.mapping(components.get("securitySchemes"))
    return {name: _scheme(name, resolver.mapping(node)) for name, node in declared.items()}


def read_security(written: Any, schemes: Mapping[str, SecurityScheme]) -> Security | None:
    """Alternatives, each of schemes that are needed together. An empty alternative means anonymous."""
    if written is None:
        return None
    # A bare name in place of `name: []` is a common slip.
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
