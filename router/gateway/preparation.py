"""Everything that is settled before a request is recorded: may it go, where to, and with what."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self
from urllib.parse import quote, unquote, urljoin, urlsplit

from router.catalog import Entry
from router.config.settings import DEV
from router.gateway.facts import read_facts
from router.model import templates
from router.model.caller import Caller
from router.model.errors import Denied, InvalidSettings
from router.openapi import Request, build_request
from router.transport import origin_of

_IN_URL = "!$&'()*+,/:;=?@%"


def approved_server(entry: Entry, environment: str) -> str:
    operation, server = entry.operation, entry.server(environment)
    if server is None and entry.today:
        raise Denied(f"That version of {operation.api} names a server that is no longer used.", hint="Pin no version.")
    if server is None:
        raise InvalidSettings(
            f"{operation.id} has no server to call in {environment}.",
            hint=f"Onboard {operation.api} again, with a manifest that gives `server`.",
        )
    if environment != DEV and not server.lower().startswith("https:") and not entry.terms.allow_http:
        raise Denied(
            f"{operation.id} would be called over plain HTTP in {environment}.",
            hint="Give an https `server` in the manifest, or consent with `allow_http: true`.",
        )
    return server


def url_of(server: str, request: Request) -> str:
    return f"{server}{request.path}{'?' if request.query else ''}{request.query}"


def redirected(server: str, request: Request, link: str) -> Request:
    """The request, sent where a provider's redirect or next link points. Raises ValueError if that is not allowed."""
    try:
        target = urlsplit(urljoin(url_of(server, request), link.strip()))
        same = origin_of(target.geturl()) == origin_of(server) and "@" not in target.netloc
    except ValueError:
        same = False
    if not same:
        raise ValueError("it leads to another origin")
    base, segments = urlsplit(server).path, unquote(target.path).replace("\\", "/").split("/")
    if not target.path.startswith(f"{base}/") or any(one.partition(";")[0] in (".", "..") for one in segments):
        raise ValueError("it leads out of the server's base path")
    return replace(request, path=quote(target.path[len(base) :], _IN_URL), query=quote(target.query, _IN_URL + "[]"))


@dataclass(frozen=True, kw_only=True)
class PreparedRequest:
    """A request without its secrets."""

    server: str
    request: Request
    arguments: Mapping[str, Any]
    bound: Mapping[str, Any]
    facts: Mapping[str, Any]
    followed: str | None = None
    """The provider's redirect or next link that led here."""


@dataclass(frozen=True, kw_only=True)
class StoredRequest:
    """All that is needed to make the same request again, later or in another process."""

    operation: str
    """Pinned to its version."""
    arguments: Mapping[str, Any]
    bound: Mapping[str, Any]
    keyed: bool
    """It carries an idempotency key."""

    @classmethod
    def of(cls, entry: Entry, prepared: PreparedRequest) -> Self:
        operation = entry.operation
        return cls(
            operation=f"{operation.api}@{operation.version}/{operation.id.partition('/')[2]}",
            arguments=prepared.arguments,
            bound=prepared.bound,
            keyed=bool(entry.terms.idempotency_header),
        )


def prepare(
    entry: Entry,
    caller: Caller,
    arguments: Mapping[str, Any],
    environment: str,
    now: datetime,
    *,
    key: str = "",
    bound: Mapping[str, Any] | None = None,
) -> PreparedRequest:
    """`key` is for the provider's idempotency header. `bound` stands in for the manifest's templates."""
    operation, terms = entry.operation, entry.terms
    if not terms.allows(environment):
        raise Denied(f"{operation.id} is not allowed in the environment {environment}.", cause="environment")
    if entry.is_past_sunset(now.date()):
        raise Denied(
            f"{operation.id} was retired on {terms.sunset}.", hint="Use find to get its replacement.", cause="sunset"
        )
    bound = bound_values(entry, caller, now, key) if bound is None else bound
    request = build_request(entry.spec, arguments, bound=bound)
    server = approved_server(entry, environment)
    facts = read_facts(entry, arguments, bound)
    return PreparedRequest(server=server, request=request, arguments=arguments, bound=bound, facts=facts)


def bound_values(entry: Entry, caller: Caller, now: datetime, key: str) -> dict[str, Any]:
    """Render the values that the manifest binds. `key` is for the provider's idempotency header."""
    if not entry.bindings:
        return {}
    values = templates.caller_values(caller) | {"idempotency_key": key}
    values |= {f"operation.{name}": value for name, value in entry.spec.extensions.items()}
    optional = {parameter.argument for parameter in entry.spec.parameters if not parameter.required}
    bound = {}
    for name, template in entry.bindings.items():
        try:
            bound[name] = templates.render(template, values, now)
        except templates.MissingValue as missing:
            needed = str(missing.args[0])
            if needed.startswith("caller."):
                raise Denied(
                    f"{entry.operation.id} binds `{name}` to {needed}, and this caller has no such value.",
                    hint=f"The host must give the caller the attribute `{needed.removeprefix('caller.')}`.",
                ) from None
            if name not in optional:
                raise InvalidSettings(
                    f"{entry.operation.id} binds `{name}` to {needed}, which its spec does not have.",
                    hint="Bind another value for this operation in the manifest.",
                ) from None
    return bound
