"""Signs requests, with the built-in JSON Web Signature or with a deployment's own signer.

A deployment's signers are found by entry point, so a manifest can name only what is installed.
"""

from base64 import urlsafe_b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from router.config.access import Signature
from router.credentials.secrets import SecretRejected
from router.exact import exactjson
from router.model.errors import CredentialUnavailable

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "router.signers"


@dataclass(frozen=True, kw_only=True, repr=False)
class Signing:
    """What a signer is given: the request as it will be sent, credentials included. It returns headers by name."""

    method: str
    url: str
    headers: tuple[tuple[str, str], ...]
    body: bytes
    key: str | None
    """The secret that `signature.key` names."""
    kid: str | None
    options: Mapping[str, Any]
    now: datetime
    timeout_s: float


def check_installed(name: str) -> None:
    if name != "jws":
        _find(name)


def sign(signature: Signature, signing: Signing) -> Mapping[str, str]:
    """Run an installed signer and return its headers. Raises CredentialUnavailable."""
    name, entry_point = signature.signer, _find(signature.signer)
    try:
        headers = dict(entry_point.load()(signing))
    except Exception as error:
        # Its message could hold the key.
        raise CredentialUnavailable(
            f"The signer {name} failed with {type(error).__name__}.", hint="Check its `key` and `options`."
        ) from None
    returned, declared = {str(header).lower() for header in headers}, {header.lower() for header in signature.headers}
    printable = all(isinstance(value, str) and value.isascii() and value.isprintable() for value in headers.values())
    if signature.header.lower() not in returned or returned - declared or not printable:
        raise CredentialUnavailable(
            f"The signer {name} must return {signature.header} as printable ASCII, and no undeclared header.",
            hint="Name what it returns in `signature.header` and `signature.other_headers`.",
        )
    return headers


@cache
def _find(name: str) -> "EntryPoint":
    from importlib.metadata import entry_points

    for found in entry_points(group=GROUP, name=name):
        return found
    raise CredentialUnavailable(
        f"No signer named {name} is installed.",
        hint=f"Install a package that has it in the entry-point group `{GROUP}`, or use `jws`.",
    )


class JwsSigner:
    """Makes JSON Web Signatures, for OAuth client assertions and over request bodies."""

    def __init__(self) -> None:
        # Loading an RSA key checks its primes, which takes far longer than signing.
        self._key = lru_cache(maxsize=64)(_load_key)

    def token(self, header: Mapping[str, Any], claims: Mapping[str, Any], key: str) -> str:
        signed = b".".join(_base64url(exactjson.dumps(part)) for part in (header, claims))
        return f"{signed.decode()}.{self._sign(header['alg'], signed, key)}"

    def detached(self, signature: Signature, body: bytes, key: str, now: datetime) -> str:
        """Sign a body without including it (RFC 7515, appendix F; with `b64` off, RFC 7797)."""
        header: dict[str, Any] = {"alg": signature.algorithm, **signature.claims}
        if signature.kid:
            header["kid"] = signature.kid
        critical = signature.crit
        if signature.time_claim:
            header[signature.time_claim] = int(now.timestamp())
        if not signature.b64:
            header["b64"] = False
            critical = ("b64", *critical)
        if critical:
            header["crit"] = list(dict.fromkeys(critical))
        protected = _base64url(exactjson.dumps(header))
        signed = protected + b"." + (_base64url(body) if signature.b64 else body)
        return f"{protected.decode()}..{self._sign(signature.algorithm, signed, key)}"

    def clear(self) -> None:
        self._key.cache_clear()

    def _sign(self, algorithm: str, signed: bytes, key: str) -> str:
        # joserfc's own serialisation takes an unencoded payload only if it is UTF-8.
        from joserfc.jws import JWSRegistry

        model = JWSRegistry(algorithms=[algorithm]).get_alg(algorithm)
        return _base64url(model.sign(signed, self._key(algorithm, key))).decode()


def _base64url(data: bytes) -> bytes:
    return urlsafe_b64encode(data).rstrip(b"=")


def _load_key(algorithm: str, text: str) -> Any:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric import ec, rsa
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from joserfc.jwk import ECKey, RSAKey

    try:
        key = load_pem_private_key(text.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if algorithm == "ES256" and isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1):
        return ECKey.import_key(key)
    if algorithm != "ES256" and isinstance(key, rsa.RSAPrivateKey) and key.key_size >= 2048:
        return RSAKey.import_key(key)
    wanted = "a P-256 key" if algorithm == "ES256" else "an RSA key of 2,048 bits or more"
    raise SecretRejected(
        f"The signing key does not fit {algorithm}.",
        hint=f"Store {wanted}, private, in PEM and with no password; or change `algorithm`.",
    )
