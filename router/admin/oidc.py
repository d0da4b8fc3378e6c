"""Reading what an OpenID provider publishes, alike for the server and the doctor."""

from typing import Any
from urllib.parse import urlsplit

from router.config.access import LOOPBACK
from router.config.settings import OidcSettings
from router.exact import exactjson
from router.model.errors import UpstreamFailed
from router.transport import Transport, TransportError


def discovery_document(transport: Transport, settings: OidcSettings) -> dict[str, Any]:
    found = _document(
        transport, f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration", "discovery document"
    )
    if found.get("issuer") != settings.issuer:
        raise unusable(f"it calls itself {found.get('issuer')!r:.200}, and the settings say {settings.issuer!r}")
    return found


def endpoint(discovered: dict[str, Any], name: str) -> str:
    if not isinstance(url := discovered.get(name), str):
        raise unusable(f"its discovery document has no {name}")
    return _protected(url, name)


def key_set(transport: Transport, url: str) -> dict[str, Any]:
    found = _document(transport, url, "key set")
    if not isinstance(found.get("keys"), list) or not found["keys"]:
        raise unusable("it publishes no keys")
    return found


def unusable(cause: str) -> UpstreamFailed:
    hint = "An operator can check `issuer` and `jwks_url` under [server.oidc], and that the router can reach them."
    return UpstreamFailed(f"The identity provider cannot be used: {cause}.", hint=hint)


def _document(transport: Transport, url: str, what: str) -> dict[str, Any]:
    try:
        reply = transport.send("GET", _protected(url, what), timeout_s=5, max_bytes=1_000_000)
        if reply.status == 200 and isinstance(document := exactjson.loads(reply.body), dict):
            return document
    except (TransportError, ValueError) as error:
        raise unusable(str(error)) from None
    raise unusable(f"its {what} answered HTTP {reply.status} with no JSON object")


def _protected(url: str, what: str) -> str:
    if not url.startswith("https://") and urlsplit(url).hostname not in LOOPBACK:
        raise unusable(f"its {what} is not served over HTTPS")
    return url
