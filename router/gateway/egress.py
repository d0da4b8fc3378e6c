"""Where a request may go."""

from dataclasses import replace
from urllib.parse import quote, unquote, urljoin, urlsplit

from router.catalog import Entry
from router.model.errors import Denied, InvalidSettings
from router.model.settings import DEV
from router.openapi import Request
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
