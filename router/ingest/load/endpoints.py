"""Reaches a running API that describes itself, under the rules that its calls are held to."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from router.config.manifest import Manifest
from router.config.settings import DEV, Settings
from router.credentials import Credentials
from router.credentials.auth_config import auth_config_for, exposures
from router.formats import Send
from router.ingest.load.grants import refusal, unlisted
from router.model.changes import CredentialGrant
from router.model.errors import CredentialUnavailable
from router.openapi import HttpRequest, Spec
from router.openapi.inputs import PROTECTED_HEADERS, TOKEN
from router.openapi.limits import MAX_DOCUMENT_BYTES
from router.transport import HttpReply, Transport, origin_of

_ANY_API = {
    "openapi": "3.1.0",
    "paths": {"/": {"post": {}}},
    "components": {"securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
}
"""Stands for the spec that is not known yet. A credential is a bearer token unless the manifest says otherwise."""

Connect = Callable[[Manifest, str, bool, list[tuple[str, str]]], Send]


@dataclass(frozen=True)
class Endpoints:
    transport: Transport
    credentials: Credentials
    settings: Settings

    def connect(self, manifest: Manifest, url: str, is_remote: bool, login: list[tuple[str, str]]) -> Send:
        """Return a function that sends to this URL, whatever a request's path. All that it sends shares one deadline.

        `login` is the credential that the settings have for the URL, which takes the place of the API's own.
        Raises CredentialUnavailable, ValueError, or InvalidManifest if a remote manifest may not use its secrets.
        """
        environment, spec = self.settings.environment, Spec(_ANY_API)
        base, _, fixed_query = url.partition("?")
        if "@" in urlsplit(url).netloc:
            raise ValueError("a URL may not hold a user or password")
        if environment != DEV and not url.lower().startswith("https:") and not manifest.allow_http:
            raise ValueError(f"it would be asked over plain HTTP in {environment}, without `allow_http: true`")
        config = manifest.config_for("", "")
        if origin_of(config.address(environment, [base], None) or base) != origin_of(url):
            # The API's secrets are for the server that its calls go to.
            config = Manifest(name=manifest.name, spec=url).config_for("", "")
        elif login:
            config = config.model_copy(update={"credential": "none", "auth": None, "oauth": None})
        used = exposures(config, spec.security_schemes, environment, base) if is_remote else ()
        pairs = (CredentialGrant(credential=credential, origin=origin) for credential, origin in used)
        if refused := unlisted(pairs, self.settings):
            raise refusal(f"The manifest of {manifest.name}", refused[0])
        auth = auth_config_for(spec.operations()[0], config, spec.security_schemes, environment, base)
        if auth.caller_references or auth.exchanges_token:
            raise CredentialUnavailable("its credential depends on the caller, and onboarding has no caller")
        plan = self.credentials.plan_without_caller(manifest.name, auth)
        fixed = [
            (name.removeprefix("header."), value)
            for name, value in config.bind.items()
            if name.startswith("header.") and isinstance(value, str) and "{" not in value
        ]
        if not all(TOKEN.fullmatch(name) and name.lower() not in PROTECTED_HEADERS for name, _ in fixed):
            raise ValueError("`bind` names a header that it may not set")
        deadline = time.monotonic() + self.settings.ingest.timeout_s

        def send(request: HttpRequest, until: Callable[[bytes], bool] | None = None) -> HttpReply:
            query = "&".join(filter(None, [fixed_query, request.query]))
            request = replace(request, path="", query=query, headers=(*request.headers, *fixed, *login))
            signed = plan.authenticate(request, timeout_s=deadline - time.monotonic())
            reply = self.transport.send(
                request.method,
                f"{base}?{signed.request.query}" if signed.request.query else base,
                headers=signed.request.headers,
                body=signed.request.body,
                timeout_s=max(deadline - time.monotonic(), 0.001),
                max_bytes=MAX_DOCUMENT_BYTES,
                channel=signed.channel,
                until=until,
            )
            if signed.scrubber.may_be_in(reply.body):
                return replace(reply, body=signed.scrubber.scrub(reply.body))
            return reply

        return send
