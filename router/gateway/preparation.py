"""Builds a request before it is recorded: checks that it may be sent, picks its server and binds its values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any, Literal, Self
from urllib.parse import quote, unquote, urljoin, urlsplit

from router.catalog import Entry
from router.catalog.ids import pinned_id
from router.config import templates
from router.config.settings import DEV
from router.formats import OPENAPI, format_of
from router.gateway.facts import read_facts
from router.model.caller import Caller
from router.model.errors import Denied, InvalidSettings
from router.openapi import HttpRequest, coerce_arguments
from router.policy import CallerAccess
from router.transport import origin_of

_IN_URL = "!$&'()*+,/:;=?@%"


def approved_server(entry: Entry, environment: str) -> str:
    """Return the base URL that the reviewed manifest gives for this environment. No argument can change it."""
    operation, server = entry.operation, entry.server(environment)
    if server is None and entry.today:
        message = f"That version of {operation.api} names a server that is no longer used."
        raise Denied(message, hint="Leave the version out of the id, to call the version that is served now.")
    if server is None:
        raise InvalidSettings(
            f"{operation.id} has no server to call in {environment}.",
            hint=f"Onboard {operation.api} again, with a manifest that gives `server`.",
        )
    if environment != DEV and not server.lower().startswith("https:") and not entry.config.allow_http:
        raise Denied(
            f"{operation.id} would be called over plain HTTP in {environment}.",
            hint="Give an https `server` in the manifest, or consent with `allow_http: true`.",
        )
    return server


def redirected(server: str, request: HttpRequest, link: str) -> HttpRequest:
    """Point the request at a provider's redirect or next link. Raises ValueError if it may not go there."""
    try:
        target = urlsplit(urljoin(request.url(server), link.strip()))
        same = origin_of(target.geturl()) == origin_of(server) and "@" not in target.netloc
    except ValueError:
        same = False
    if not same:
        raise ValueError("it leads to another origin")
    base, segments = urlsplit(server).path, unquote(target.path).replace("\\", "/").split("/")
    if not target.path.startswith(f"{base}/") or any(part.partition(";")[0] in (".", "..") for part in segments):
        raise ValueError("it leads out of the server's base path")
    return replace(request, path=quote(target.path[len(base) :], _IN_URL), query=quote(target.query, _IN_URL + "[]"))


@dataclass(frozen=True, kw_only=True)
class PreparedRequest:
    """A request without its secrets."""

    server: str
    request: HttpRequest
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
        return cls(
            operation=pinned_id(entry.operation.id, entry.operation.version),
            arguments=prepared.arguments,
            bound=prepared.bound,
            keyed=bool(entry.config.idempotency_header),
        )


def prepare(
    entry: Entry,
    access: CallerAccess,
    arguments: Mapping[str, Any],
    now: datetime,
    *,
    key: str = "",
    bound: Mapping[str, Any] | None = None,
) -> PreparedRequest:
    """Bind, validate and build an operation's request, and read its facts.

    `key` is for the provider's idempotency header. `bound` stands in for the manifest's templates.
    """
    require_available(entry, access, now.date())
    if bound is None:
        bound = bound_values(entry, access.caller, now, key)
    arguments = meant_arguments(entry, arguments, bound)
    request = format_of(entry.spec).build_request(entry.spec, arguments, bound)
    server = approved_server(entry, access.environment)
    facts = read_facts(entry, arguments, bound)
    return PreparedRequest(server=server, request=request, arguments=arguments, bound=bound, facts=facts)


def meant_arguments(entry: Entry, arguments: Mapping[str, Any], bound: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the arguments as they will be sent."""
    return coerce_arguments(entry.spec, arguments, bound, as_json=format_of(entry.spec) is not OPENAPI)


def why_unavailable(entry: Entry, environment: str, today: date) -> Literal["sunset", "environment"] | None:
    """Say why an operation may not be called here today, or return None if it may.

    Calls, plans, policy checks and replay all ask this. The SPARQL filter of a find is tested to agree with it.
    """
    if entry.config.sunset is not None and today > entry.config.sunset:
        return "sunset"
    return None if entry.config.allows(environment) else "environment"


def require_available(entry: Entry, access: CallerAccess, today: date) -> None:
    """Raise Denied if an operation may not be called here today."""
    cause, operation_id = why_unavailable(entry, access.environment, today), entry.operation.id
    if cause == "environment":
        raise Denied(f"{operation_id} is not allowed in the environment {access.environment}.", cause=cause)
    if cause == "sunset":
        successor = access.successor(entry)
        hint = f"Call {successor} instead." if successor else "Use find to get its replacement."
        message = f"{operation_id} was retired on {entry.config.sunset}."
        raise Denied(message, hint=hint, successor=successor, cause=cause)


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
