"""How connections are made: with which certificate, trusting which authorities, and through which proxy."""

import ipaddress
import logging
import os
import ssl
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from router.config.access import LOOPBACK, NetworkSettings, is_reference
from router.model.clock import Clock
from router.model.errors import CredentialUnavailable
from router.transport.refusals import RefusedLogins

_log = logging.getLogger("router.transport")


class UnusableTls(ValueError):
    """A certificate, key or CA cannot be loaded. The message quotes none of them."""


@dataclass(frozen=True, kw_only=True, repr=False)
class TrustRoots:
    """The authorities that a deployment trusts by default. All of them count together."""

    public: bool = True
    ca: str | None = None
    """PEM text."""
    file: str | None = None
    """From `SSL_CERT_FILE`."""
    folder: str | None = None
    """From `SSL_CERT_DIR`."""


@dataclass(frozen=True, kw_only=True, repr=False)
class TlsMaterial:
    """The client certificate, its key and the trusted authorities of a connection, as PEM text."""

    certificate: str | None = None
    key: str | None = None
    key_password: str | None = None
    ca: str | None = None
    public_roots: bool = False
    """Trust `roots` beside `ca`."""
    roots: TrustRoots = TrustRoots()
    """The transport fills these in."""


@dataclass(frozen=True, kw_only=True)
class Channel:
    """The TLS and proxy settings of a request. Each distinct channel to an origin has connections of its own."""

    pool: str = ""
    tls: TlsMaterial = field(default=TlsMaterial(), repr=False)
    proxy: str | None = None
    proxy_login: tuple[str, str] | None = field(default=None, repr=False)
    direct: bool = False
    """Do without the deployment's proxy."""


def is_https(url: str | None) -> bool:
    return (url or "")[:6].lower() == "https:"


def context_for(tls: TlsMaterial) -> ssl.SSLContext:
    """Build the SSL context for a connection. Raises UnusableTls."""
    if not (tls.ca or tls.certificate):
        return _shared_context(tls.roots)
    private = tls.ca and not tls.public_roots
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if private else _trusting(tls.roots)
    if tls.ca:
        _add_authorities(context, tls.ca, "the CA")
    if tls.certificate:
        _load_client_certificate(context, tls)
    return context


@lru_cache(maxsize=16)
def _shared_context(roots: TrustRoots) -> ssl.SSLContext:
    return _trusting(roots)


def _trusting(roots: TrustRoots) -> ssl.SSLContext:
    context = httpx.create_ssl_context(trust_env=False) if roots.public else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if roots.ca:
        _add_authorities(context, roots.ca, "`ca` under [network]")
    if roots.folder:
        context.load_verify_locations(capath=roots.folder)
    if roots.file:
        try:
            context.load_verify_locations(cafile=roots.file)
        except OSError:
            # The variable is the whole machine's, and a stale one must not stop requests that do not need it.
            _log.warning("SSL_CERT_FILE is ignored: %s is not a readable file of PEM certificates.", roots.file)
    return context


def _add_authorities(context: ssl.SSLContext, pem: str, name: str) -> None:
    try:
        # Bundles have comments in any language, and `cadata` takes only ASCII.
        context.load_verify_locations(cadata=pem.encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError):
        raise UnusableTls(f"{name} is not a certificate in PEM format") from None


def _load_client_certificate(context: ssl.SSLContext, tls: TlsMaterial) -> None:
    """Load the certificate and key. `ssl` reads a key only from a file, so it is written there encrypted."""
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as pem

    try:
        chain = x509.load_pem_x509_certificates((tls.certificate or "").encode())
    except ValueError:
        raise UnusableTls("the client certificate is not in PEM") from None
    try:
        key = pem.load_pem_private_key((tls.key or "").encode(), (tls.key_password or "").encode() or None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise UnusableTls("the key is not a private key in PEM format, or `key_password` does not fit it") from None
    password = os.urandom(32).hex().encode()
    encrypted = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.BestAvailableEncryption(password))
    try:
        with _temporary_file() as file:
            file.write_bytes(b"".join(certificate.public_bytes(pem.Encoding.PEM) for certificate in chain) + encrypted)
            context.load_cert_chain(file, password=password)
    except ssl.SSLError:
        raise UnusableTls("the key does not belong to the client certificate, or is too weak") from None
    except OSError as error:
        raise UnusableTls(f"the client certificate cannot be loaded: {error.strerror}") from None


@contextmanager
def _temporary_file() -> Iterator[Path]:
    """Yield the path of a temporary file, which is kept in memory where the system can do that."""
    if hasattr(os, "memfd_create") and Path("/proc/self/fd").is_dir():
        with os.fdopen(os.memfd_create("client-certificate"), "wb") as memory:
            yield Path(f"/proc/self/fd/{memory.fileno()}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "client.pem")


_WRONG_PASSWORD_PAUSE_S = 300


class Network:
    """The deployment's own authorities and proxy, which are the defaults for everything that the router sends.

    `read` resolves a secret reference in the settings. It is called for each request, so that secrets can rotate.
    """

    def __init__(
        self, settings: NetworkSettings | None = None, read: Callable[[str], str] = str, clock: Clock | None = None
    ) -> None:
        self.settings = settings or NetworkSettings()
        self.is_set = bool(self.settings.ca or self.settings.proxy or not self.settings.public_roots)
        self._read = read
        self._refusals = RefusedLogins(clock or Clock())
        self._roots = TrustRoots(
            public=self.settings.public_roots,
            file=os.environ.get("SSL_CERT_FILE") or None,
            folder=os.environ.get("SSL_CERT_DIR") or None,
        )

    def roots(self) -> TrustRoots:
        """Return the authorities that are trusted by default. Raises CredentialUnavailable."""
        return replace(self._roots, ca=self._read(self.settings.ca)) if self.settings.ca else self._roots

    def proxy_login(self) -> tuple[str, str] | None:
        """Return the user and password of the deployment's proxy, if it has any. Raises CredentialUnavailable."""
        user, password = self.settings.proxy_user, self.settings.proxy_password
        if not (user and password):
            return None
        return self._read(user) if is_reference(user) else user, self._read(password)

    def complete(self, channel: Channel, url: str) -> Channel:
        """Fill in the deployment's defaults for what a channel leaves open. Raises CredentialUnavailable."""
        if self.settings.proxy and not (channel.proxy or channel.direct or self._bypasses_proxy(url)):
            channel = replace(channel, proxy=self.settings.proxy, proxy_login=self.proxy_login())
        if channel.proxy_login and (refusal := self._refusals.find((channel.proxy, channel.proxy_login))):
            raise CredentialUnavailable(
                f"The proxy refused its password ({refusal.reason}). {refusal.advice}.",
                hint="Correct the proxy's user and password, under [network] in router.toml or in the manifest.",
            )
        uses_tls = is_https(url) or is_https(channel.proxy)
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
    """Tell whether a `no_proxy` entry covers a host, as a parent domain or an address range. No DNS is used."""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return host == entry or host.endswith(f".{entry}")
