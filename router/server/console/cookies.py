"""Encrypted cookies. Any replica can read them."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Any

from fastapi import Request, Response

from router.model.errors import RouterError

ROOT = "/console"
SESSION, SIGNING_IN = "router_session", "router_signing_in"


def write(request: Request, response: Response, name: str, values: dict[str, Any], *, for_s: int) -> None:
    services = request.app.state.services
    sealed = services.audit.keys.encrypt(name, values | {"until": int(services.clock.now().timestamp()) + for_s})
    secure = request.url.scheme == "https" or (services.settings.server.public_url or "").startswith("https:")
    text = urlsafe_b64encode(sealed).decode().rstrip("=")
    response.set_cookie(name, text, path=ROOT, secure=secure, httponly=True, samesite="lax")


def read(request: Request, name: str) -> dict[str, Any] | None:
    """Return a cookie's values, or None if it is absent, forged or expired."""
    services = request.app.state.services
    try:
        sealed = urlsafe_b64decode(request.cookies[name] + "===")
        if not sealed.startswith(services.audit.keys.current().id.encode()):
            return None
        values: dict[str, Any] = services.audit.keys.decrypt(name, sealed)
    except (KeyError, ValueError, RouterError):
        return None
    return values if values["until"] > services.clock.now().timestamp() else None


def clear(response: Response, name: str) -> None:
    response.delete_cookie(name, path=ROOT)
