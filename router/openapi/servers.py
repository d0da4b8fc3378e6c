"""The base URLs that a spec declares."""

import re
from typing import Any

from router.openapi.lenient import Node, as_list, as_mapping, as_text
from router.openapi.refs import Resolver
from router.openapi.template import PLACEHOLDER


def read_servers(resolver: Resolver, written: Any) -> tuple[str, ...]:
    """OpenAPI 3 servers with variables at their defaults. One without a default stays a placeholder."""
    servers = (resolver.follow(server) for server in as_list(resolver.follow(written)))
    urls = (server.strip() if isinstance(server, str) else _url(as_mapping(server)) for server in servers)
    return tuple(dict.fromkeys(url for url in urls if url))


def swagger_servers(document: Node, schemes: Any) -> tuple[str, ...]:
    """With no host, the base path alone: it is relative to wherever the spec was served from."""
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


def _url(server: Node) -> str:
    def default(match: re.Match[str]) -> str:
        variable = as_mapping(as_mapping(server.get("variables")).get(match[1]))
        values = as_list(variable.get("default")) + as_list(variable.get("enum"))
        return as_text(values[0]) if values else match[0]

    return PLACEHOLDER.sub(default, as_text(server.get("url")).strip())
