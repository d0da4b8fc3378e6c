"""Certificate authorities of the test's own, and a check of signatures that shares no code with the router."""

import ipaddress
import json
import ssl
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import UTC, datetime, timedelta
from functools import cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature


@cache
def signing_key(algorithm):
    return ec.generate_private_key(ec.SECP256R1()) if algorithm == "ES256" else rsa.generate_private_key(65537, 2048)


def pem(key, password=None):
    sealing = serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, sealing).decode()


def decoded(part):
    return urlsafe_b64decode(part + "==")


def verified(jws, algorithm, detached=None):
    """The header and the payload. Raises InvalidSignature."""
    protected, payload, signature = jws.split(".")
    header, signature, key = json.loads(decoded(protected)), decoded(signature), signing_key(algorithm).public_key()
    assert header["alg"] == algorithm
    assert (payload == "") == (detached is not None)
    content = decoded(payload) if detached is None else detached
    signed = f"{protected}.".encode() + (
        urlsafe_b64encode(content).rstrip(b"=") if header.get("b64", True) else content
    )
    if algorithm == "ES256":
        pair = encode_dss_signature(int.from_bytes(signature[:32]), int.from_bytes(signature[32:]))
        key.verify(pair, signed, ec.ECDSA(hashes.SHA256()))
    else:
        scheme = padding.PSS(padding.MGF1(hashes.SHA256()), 32) if algorithm == "PS256" else padding.PKCS1v15()
        key.verify(signature, signed, scheme, hashes.SHA256())
    return header, content


def common_name(received):
    return received.certificate["subject"][0][0][1]


class Authority:
    def __init__(self, folder, name="Test CA"):
        self._folder, self._name, self._key = folder, name, ec.generate_private_key(ec.SECP256R1())
        signs = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self.certificate = self._signed(name, self._key, x509.BasicConstraints(ca=True, path_length=0), signs)

    def issue(self, name, password=None):
        """A certificate for 127.0.0.1 and its key, in PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        return self._signed(name, key, address), pem(key, password)

    def server(self, mutual=True, version=ssl.TLSVersion.TLSv1_3):
        file = self._folder / "server.pem"
        file.write_text("".join(self.issue("server")))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file)
        context.maximum_version = version
        if mutual:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(cadata=self.certificate)
        return context

    def _signed(self, name, key, *extensions):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={one}") for one in (self._name, name))
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
