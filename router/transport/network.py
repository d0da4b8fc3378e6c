"""The deployment's own authorities and proxy: the defaults for everything that the router sends."""

import ipaddress
import os
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlsplit

from router.config.access import LOOPBACK, NetworkSettings, is_reference
from router.model.clock import Clock
from router.model.errors import CredentialUnavailable
from router.transport.channel import Channel, Roots
from router.transport.refusals import Refusals

_WRONG_PASSWORD_PAUSE_S = 300


class Network:
    """`read` gives what a reference in the settings names. It is asked for each request, so that both can rotate."""

    def __init__(
        self, settings: NetworkSettings | None = None, read: Callable[[str], str] = str, clock: Clock | None = None
    ) -> None:
        self.settings = settings or NetworkSettings()
        self.is_set = bool(self.settings.ca or self.settings.proxy or not self.settings.public_roots)
        self._read = read
        self._refusals = Refusals(clock or Clock())
        self._roots = Roots(
            public=self.settings.public_roots,
            file=os.environ.get("SSL_CERT_FILE") or None,
            folder=os.environ.get("SSL_CERT_DIR") or None,
        )

    def roots(self) -> Roots:
        """Raises CredentialUnavailable."""
        return replace(self._roots, ca=self._read(self.settings.ca)) if self.settings.ca else self._roots

    def proxy_login(self) -> tuple[str, str] | None:
        """Raises CredentialUnavailable."""
        user, password = self.settings.proxy_user, self.settings.proxy_password
        if not (user and password):
            return None
        return self._read(user) if is_reference(user) else user, self._read(password)

    def complete(self, channel: Channel, url: str) -> Channel:
        """The channel, with the deployment's defaults for what it leaves open. Raises CredentialUnavailable."""
        if self.settings.proxy and not (channel.proxy or channel.direct or self._bypasses_proxy(url)):
            channel = replace(channel, proxy=self.settings.proxy, proxy_login=self.proxy_login())
        if channel.proxy_login and (refusal := self._refusals.find((channel.proxy, channel.proxy_login))):
            raise CredentialUnavailable(
                f"The proxy refused its password ({refusal.reason}). {refusal.advice}.",
                hint="Correct the proxy's user and password, under [network] in router.toml or in the manifest.",
            )
        uses_tls = url[:6].lower() == "https:" or (channel.proxy or "")[:6].lower() == "https:"
        if uses_tls and (channel.tls.public_roots or not channel.tls.ca):
            channel = replace(channel, tls=replace(channel.tls, roots=self.roots()))
        return channel

    def note_proxy_error(self, channel: Channel, error: Exception) -> None:
        """Pause a password that was refused for a tunnel. A 407 to a plain request may be the server's own."""
        if channel.proxy_login and str(error).startswith("407"):
            self._refusals.add((channel.proxy, channel.proxy_login), "HTTP 407", pause_s=_WRONG_PASSWORD_PAUSE_S)

    def _bypasses_proxy(self, url: str) -> bool:
        try:
            parts = urlsplit(url)
        except ValueError:
            return False  # Sending says what is wrong with it.
        host = (parts.hostname or "").rstrip(".")
        # Loopback is allowed plain HTTP because nothing leaves the machine.
        if parts.scheme == "http" and host in LOOPBACK:
            return True
        return any(_covers(entry, host) for entry in self.settings.no_proxy)


def _covers(entry: str, host: str) -> bool:
    """A name covers its subdomains, and a range its addresses. No name is looked up."""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return host == entry or host.endswith(f".{entry}")
