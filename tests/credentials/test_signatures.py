"""Signatures over the final bytes, and the places that no argument can reach."""

import hmac
import sys

import pytest
from cryptography.exceptions import InvalidSignature

from tests.support.bank import PAY, QUOTE, operation, parameter, refused
from tests.support.keys import pem, signing_key, verified
from tests.support.secrecy import everything_said

SIGNERS = """
import hmac

def by_hmac(signing):
    text = f"{signing.method} {signing.url} {dict(signing.headers)['Authorization']} ".encode() + signing.body
    return {"X-Mac": hmac.new(signing.key.encode(), text, signing.options["hash"]).hexdigest(), "X-At": "noon"}

def broken(signing):
    raise ValueError(signing.key)
"""


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("KEY", "the-secret")
    monkeypatch.setenv("SIGNING_KEY", pem(signing_key("ES256")))


@pytest.fixture
def installed(bank, monkeypatch):
    bank.write("site/own_signers.py", SIGNERS)
    bank.write("site/own-1.dist-info/METADATA", "Name: own\nVersion: 1\n")
    points = "[router.signers]\nhmac = own_signers:by_hmac\nbroken = own_signers:broken\n"
    monkeypatch.syspath_prepend(bank.write("site/own-1.dist-info/entry_points.txt", points).parent.parent)
    yield
    sys.modules.pop("own_signers", None)


def pay(bank):
    bank.tools.call_api("bank/pay", {"body": {"to": "Café"}})
    return bank.provider("bank").requests[-1]


@pytest.mark.parametrize(("algorithm", "b64"), [("PS256", True), ("PS256", False), ("ES256", True), ("RS256", False)])
def test_detached_signature_covers_the_body_as_it_arrives(bank, algorithm, b64):
    bank.write("apis/bank/key.pem", pem(signing_key(algorithm)))
    signature = {"key": "file:key.pem", "algorithm": algorithm, "b64": b64, "header": "X-Sig", "kid": "k", "iat": True}
    bank.add("bank", PAY, signature=signature | {"claims": {"org": "o1"}, "crit": ["org"]}, bind={"body.from": "us"})

    request = pay(bank)

    header, _ = verified(request.headers["X-Sig"], algorithm, request.body)
    encoding = {"crit": ["org"]} if b64 else {"b64": False, "crit": ["b64", "org"]}
    assert header == {"alg": algorithm, "kid": "k", "org": "o1", "iat": bank.clock.now().timestamp(), **encoding}
    assert request.json == {"to": "Café", "from": "us"}
    with pytest.raises(InvalidSignature):
        verified(request.headers["X-Sig"], algorithm, request.body + b" ")


@pytest.mark.parametrize(
    ("applies", "own", "signed"),
    [("always", {}, [True, True]), ("with_body", {}, [True, False]), ("always", {"signature": "none"}, [False, True])],
)
def test_manifest_says_what_is_signed(bank, applies, own, signed):
    signature = {"key": "env:SIGNING_KEY", "algorithm": "ES256", "applies": applies}
    provider = bank.add("bank", PAY | QUOTE, signature=signature, operations={"pay": own})

    pay(bank)
    bank.tools.call_api("bank/quote", {"symbol": "A"})

    assert ["x-jws-signature" in one.headers for one in provider.requests] == signed


def test_own_signer_sees_the_request_with_its_credential(bank, installed):
    signature = {"signer": "hmac", "key": "env:KEY", "header": "X-Mac", "other_headers": ["X-At"]}
    provider = bank.add(
        "bank", PAY, credential="env:KEY", auth="bearer", signature=signature | {"options": {"hash": "sha256"}}
    )

    request = pay(bank)

    text = f"POST {provider.origin}/payments Bearer the-secret ".encode() + request.body
    assert request.headers["X-Mac"] == hmac.new(b"the-secret", text, "sha256").hexdigest()
    assert request.headers["X-At"] == "noon"


@pytest.mark.parametrize(
    ("signer", "mentions"),
    [("jws", "RSA key"), ("broken", "ValueError"), ("hmac", "other_headers"), ("os.system", "router.signers")],
)
def test_request_that_cannot_be_signed_is_not_sent(bank, installed, caplog, signer, mentions):
    signature = {"signer": signer, "key": "env:KEY", "header": "X-Mac", "options": {"hash": "sha256"}}
    provider = bank.add("bank", PAY, credential="env:KEY", auth="bearer", signature=signature)

    with refused("credential_unavailable", mentions) as caught:
        pay(bank)

    assert provider.requests == []
    assert "the-secret" not in everything_said(bank, caplog, caught.value)


@pytest.mark.parametrize("location", ["header", "query", "cookie"])
def test_declared_parameter_that_takes_a_credential_is_hidden_and_refused(bank, location):
    declared = [parameter("Api-Key", location, "integer", True), parameter("X-JWS-Signature", "header", required=True)]
    paths = {"/a": {"get": operation("read", *declared, parameter("filter", kind="object"))}}
    signature = {"key": "env:SIGNING_KEY", "algorithm": "ES256", "applies": "where_declared"}
    provider = bank.add("bank", paths, credential="env:KEY", auth=f"{location}:Api-Key", signature=signature)

    for name in ("Api-Key", f"{location}.Api-Key", "x-jws-signature"):
        with refused("invalid_arguments", "set by the router"):
            bank.tools.call_api("bank/read", {name: "1"})
    if location == "query":
        with refused("invalid_arguments", "may not set"):
            bank.tools.call_api("bank/read", {"filter": {"api-key": "1"}})
    bank.tools.call_api("bank/read")

    [request], preview = provider.requests, str(bank.tools.dry_run("bank/read"))
    assert "the-secret" in f"{request.target} {request.headers}"
    assert verified(request.headers["x-jws-signature"], "ES256", b"")[0] == {"alg": "ES256"}
    assert [one for one in ("Api-Key", "Signature") if one in str(bank.tools.describe("bank/read"))] == []
    assert (preview.count("[secret]"), "the-secret" in preview) == (2, False)
