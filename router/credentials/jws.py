"""JSON Web Signatures, for client assertions and over request bodies."""

from base64 import urlsafe_b64encode
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

from router.config.access import Signature
from router.credentials.secrets import Rejected
from router.exact import exactjson


class Jws:
    def __init__(self) -> None:
        # Loading an RSA key checks its primes, which takes far longer than signing.
        self._key = lru_cache(maxsize=64)(_load)

    def token(self, header: Mapping[str, Any], claims: Mapping[str, Any], key: str) -> str:
        signed = b".".join(_encoded(exactjson.dumps(part)) for part in (header, claims))
        return f"{signed.decode()}.{self._sign(header['alg'], signed, key)}"

    def detached(self, signature: Signature, body: bytes, key: str, now: datetime) -> str:
        """RFC 7515, appendix F; with `b64` off, RFC 7797."""
        header: dict[str, Any] = {"alg": signature.algorithm, **signature.claims}
        header |= {"kid": signature.kid} if signature.kid else {}
        critical = signature.crit
        if signature.time_claim:
            header[signature.time_claim] = int(now.timestamp())
        if not signature.b64:
            header["b64"], critical = False, ("b64", *critical)
        if critical:
            header["crit"] = list(dict.fromkeys(critical))
        protected = _encoded(exactjson.dumps(header))
        signed = protected + b"." + (_encoded(body) if signature.b64 else body)
        return f"{protected.decode()}..{self._sign(signature.algorithm, signed, key)}"

    def clear(self) -> None:
        self._key.cache_clear()

    def _sign(self, algorithm: str, signed: bytes, key: str) -> str:
        # joserfc's own serialisation takes an unencoded payload only if it is UTF-8.
        from joserfc.jws import JWSRegistry

        model = JWSRegistry(algorithms=[algorithm]).get_alg(algorithm)
        return _encoded(model.sign(signed, self._key(algorithm, key))).decode()


def _encoded(data: bytes) -> bytes:
    return urlsafe_b64encode(data).rstrip(b"=")


def _load(algorithm: str, text: str) -> Any:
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
    raise Rejected(
        f"The signing key does not fit {algorithm}.",
        hint=f"Store {wanted}, private, in PEM and with no password; or change `algorithm`.",
    )
