"""Compares servers and security, which decide where a credential goes. No change to these is safe."""

from collections.abc import Iterator, Sequence

from router.openapi.context import Security, SpecContext, declared_schemes
from router.openapi.diffing.comparison import SpecComparison
from router.openapi.diffing.equivalence import literal
from router.openapi.diffing.findings import Finding, listed, plain
from router.openapi.lenient import Node, as_list, as_mapping, as_text
from router.openapi.operation import OperationSpec
from router.openapi.values import SecurityScheme

Option = frozenset[tuple[str, str]]
"""The schemes that are needed together, as `(name, scope)` pairs. Each scheme also has the pair `(name, "")`."""

_FLOWS = {"application": "clientCredentials", "accessCode": "authorizationCode"}
_OF_A_FLOW = ("authorizationUrl", "tokenUrl", "refreshUrl", "scopes")


class AccessInUse:
    """The servers, schemes and scopes that a spec uses."""

    def __init__(self, context: SpecContext, operations: Sequence[OperationSpec]) -> None:
        # A default that every operation overrides has had no call, and so is not in use.
        users: Sequence[SpecContext | OperationSpec] = operations or [context]
        self.servers = {url for user in users for url in _urls(user.servers)}
        self.needs = {need for user in users for option in _options(user.security) for need in option}

    def introduced_by(self, operation: OperationSpec) -> Iterator[Finding]:
        if servers := [url for url in _urls(operation.servers) if url not in self.servers]:
            yield "review", f"The new operation brings a server that was not in use: {listed(servers)}."
        if needs := frozenset().union(*_options(operation.security)) - self.needs:
            yield "review", f"The new operation brings security that was not in use: {_describe(needs)}."


def api_access(specs: SpecComparison, used: AccessInUse) -> Iterator[Finding]:
    old, new = specs.old, specs.new
    yield from _servers(old.servers, new.servers, "the API")
    yield from _variables(specs, [old.document], [new.document], "the API")
    if _options(old.security) != _options(new.security):
        yield "review", f"The default security changed from {_needs(old.security)} to {_needs(new.security)}."
    for name in sorted(old.schemes.keys() | new.schemes.keys()):
        owner = f"security scheme {plain(name)!r}"
        was, now = old.schemes.get(name), new.schemes.get(name)
        if not (was and now):
            yield "review", f"The {owner} was {'added' if now else 'removed'}."
            continue
        if _how_sent(was) != _how_sent(now):
            message = f"The {owner} changed from {_how_sent(was)} to {_how_sent(now)}."
            yield "breaking" if (name, "") in used.needs else "review", message
        yield from _scheme_details(specs, _details(old, was), _details(new, now), owner)


def operation_access(specs: SpecComparison, old: OperationSpec, new: OperationSpec) -> Iterator[Finding]:
    if old.servers != specs.old.servers or new.servers != specs.new.servers:
        yield from _servers(old.servers, new.servers, "the operation")
    yield from _variables(specs, old.levels, new.levels, "the operation")
    was, now = _options(old.security), _options(new.security)
    message = f"The security changed from {_needs(old.security)} to {_needs(new.security)}."
    if not all(any(needed <= held for needed in now) for held in was):
        yield "breaking", message
    elif was != now or (old.security is None) != (new.security is None):
        yield "review", message


def _urls(servers: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(url.rstrip("/") or "/" for url in servers)) or ["/"]


def _servers(old: Sequence[str], new: Sequence[str], owner: str) -> Iterator[Finding]:
    """Compare two lists of servers. Their order counts, since calls go to the first that fits."""
    was, now = _urls(old), _urls(new)
    if was != now:
        message = f"The servers of {owner} changed from {listed(old)} to {listed(new)}."
        yield "breaking" if old and was[0] not in now else "review", message


def _variables(specs: SpecComparison, old: Sequence[Node], new: Sequence[Node], owner: str) -> Iterator[Finding]:
    if _offered(specs.old, old) != _offered(specs.new, new):
        yield "review", f"The values that the server variables of {owner} may take changed."


def _offered(context: SpecContext, levels: Sequence[Node]) -> set[tuple[str, str]]:
    """The values of server variables besides their defaults, which the URLs already show."""
    servers = (server for level in levels for server in as_list(context.resolver.follow(level.get("servers"))))
    return {
        (name, as_text(value))
        for server in map(context.resolver.mapping, servers)
        for name, variable in as_mapping(server.get("variables")).items()
        for value in as_list(as_mapping(variable).get("enum"))
        if value != variable.get("default")
    }


def _options(security: Security | None) -> list[Option]:
    """List the security alternatives in the order written, which can decide the credential that is sent."""
    options = security or ((),)
    return [
        frozenset((scheme.name, scope) for scheme in option for scope in ("", *scheme.scopes)) for option in options
    ]


def _needs(security: Security | None) -> str:
    return "unstated" if security is None else " or ".join(map(_describe, _options(security)))


def _describe(option: Option) -> str:
    scopes = {name: sorted(scope for own, scope in option if own == name and scope) for name, _ in sorted(option)}
    return " and ".join(plain(name) + (f" ({listed(own)})" if own else "") for name, own in scopes.items()) or "none"


def _how_sent(scheme: SecurityScheme) -> str:
    name = (scheme.parameter or "").lower() if scheme.location == "header" else scheme.parameter
    return f"a key in the {scheme.location} {plain(name)!r}" if name else scheme.kind


def _details(context: SpecContext, scheme: SecurityScheme) -> Node:
    """The rest of a scheme as written, with Swagger's one flow in the terms of OpenAPI 3."""
    node = dict(context.resolver.mapping(declared_schemes(context.resolver).get(scheme.name)))
    for key in () if scheme.kind == "other" else ("type", "scheme", "in", "name"):
        node.pop(key, None)
    if flow := as_text(node.pop("flow", None)):
        node["flows"] = {_FLOWS.get(flow, flow): {key: node.pop(key) for key in _OF_A_FLOW if key in node}}
    return node


def _scheme_details(specs: SpecComparison, old: Node, new: Node, owner: str) -> Iterator[Finding]:
    yield from specs.texts(old, new, ["description"], f"the {owner}")
    yield from specs.others(old, new, {"flows", "description"}, f"the {owner}")
    old_flows, new_flows = specs.mappings(old.get("flows"), new.get("flows"))
    for name in sorted(old_flows.keys() | new_flows.keys()):
        flow = f"{plain(name)} flow of the {owner}"
        if name.startswith("x-"):
            continue
        if name not in old_flows or name not in new_flows:
            yield "review", f"The {flow} was {'added' if name in new_flows else 'removed'}."
            continue
        was, now = specs.mappings(old_flows[name], new_flows[name])
        if was.get("tokenUrl") != now.get("tokenUrl"):
            yield "review", f"The token URL of the {flow} changed from {_url(was)} to {_url(now)}."
        yield from specs.others(was, now, {"tokenUrl"}, f"the {flow}")


def _url(flow: Node) -> str:
    return plain(literal(flow.get("tokenUrl")))
