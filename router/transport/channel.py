"""How to connect: with which certificate, trusting whom, and through which proxy."""

import logging
import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import httpx

_log = logging.getLogger("router.transport")


class UnusableTls(ValueError):
    """A certificate, key or CA cannot be loaded. The message quotes none of them."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Roots:
    """The authorities that a deployment trusts by default. All of them count together."""

    public: bool = True
    ca: str | None = None
    """PEM text."""
    file: str | None = None
    """From `SSL_CERT_FILE`."""
    folder: str | None = None
    """From `SSL_CERT_DIR`."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Tls:
    """Certificates and the key are PEM text."""

    certificate: str | None = None
    key: str | None = None
    key_password: str | None = None
    ca: str | None = None
    public_roots: bool = False
    """Trust `roots` beside `ca`."""
    roots: Roots = Roots()
    """The transport fills these in."""


@dataclass(frozen=True, kw_only=True)
class Channel:
    """How to connect. Each distinct channel to an origin has connections of its own."""

    pool: str = ""
    tls: Tls = field(default=Tls(), repr=False)
    proxy: str | None = None
    proxy_login: tuple[str, str] | None = field(default=None, repr=False)
    direct: bool = False
    """Do without the deployment's proxy."""


def context_for(tls: Tls) -> ssl.SSLContext:
    """Raises UnusableTls."""
    if not (tls.ca or tls.certificate):
        return _shared_context(tls.roots)
    private = tls.ca and not tls.public_roots
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if private else _trusting(tls.roots)
    if tls.ca:
        _add_authorities(context, tls.ca, "the CA")
    if tls.certificate:
        _present(context, tls)
    return context


@lru_cache(maxsize=16)
def _shared_context(roots: Roots) -> ssl.SSLContext:
    return _trusting(roots)


def _trusting(roots: Roots) -> ssl.SSLContext:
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
            _log.warning("SSL_CERT_FILE is passed over: %s is no readable file of PEM certificates.", roots.file)
    return context


def _add_authorities(context: ssl.SSLContext, pem: str, name: str) -> None:
    try:
        # Bundles have comments in any language, and `cadata` takes only ASCII.
        context.load_verify_locations(cadata=pem.encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError):
        raise UnusableTls(f"{name} is no certificate in PEM") from None


def _present(context: ssl.SSLContext, tls: Tls) -> None:
    """`ssl` loads a key only from a file, so it gets one under a password that never leaves memory."""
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
        raise UnusableTls("the key is no private key in PEM, or `key_password` does not fit it") from None
    password = os.urandom(32).hex().encode()
    sealed = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.BestAvailableEncryption(password))
    try:
        with _passing_file() as file:
            file.write_bytes(b"".join(one.public_bytes(pem.Encoding.PEM) for one in chain) + sealed)
            context.load_cert_chain(file, password=password)
    except ssl.SSLError:
        raise UnusableTls("the key does not belong to the client certificate, or is too weak") from None
    except OSError as error:
        raise UnusableTls(f"the client certificate cannot be loaded: {error.strerror}") from None


@contextmanager
def _passing_file() -> Iterator[Path]:
    """In memory, where the system can do that."""
    if hasattr(os, "memfd_create") and Path("/proc/self/fd").is_dir():
        with os.fdopen(os.memfd_create("client-certificate"), "wb") as memory:
            yield Path(f"/proc/self/fd/{memory.fileno()}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "client.pem")
