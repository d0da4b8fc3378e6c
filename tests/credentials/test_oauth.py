"""Tokens by client credentials and by exchange."""

import json
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor

import pytest

from router import Caller
from tests.support.bank import QUOTE, operation, refused, spec
from tests.support.keys import common_name, pem, signing_key, verified
from tests.support.provider import hang_up, reply
from tests.support.secrecy import everything_said, form, tokens

CLIENT = {"client_id": "my client", "client_secret": "env:SECRET"}


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("SECRET", "s3cret:+/&")


@pytest.fixture
def issuer(bank):
    return bank.provider("issuer").answers(tokens())


def protected(issuer, paths=QUOTE, security=({"client": ["read"]},)):
    flow = {"tokenUrl": f"{issuer.origin}/token/", "scopes": {"read": "", "write": ""}}
    schemes = {
        "client": {"type": "oauth2", "flows": {"clientCredentials": flow}},
        "key": {"type": "apiKey", "in": "header", "name": "X-Key"},
        "certificate": {"type": "mutualTLS"},
    }
    return spec(paths, security=list(security), components={"securitySchemes": schemes})


def token_sent(bank, name="quotes/quote", **caller):
    bank.toolbox(**caller).call_api(name, {"symbol": "A"})
    return bank.provider("quotes").requests[-1].headers["Authorization"].removeprefix("Bearer access-token-")


def test_secret_goes_form_encoded_by_basic_to_the_specs_endpoint(bank, issuer):
    bank.add("quotes", protected(issuer), oauth=CLIENT)

    assert token_sent(bank) == "1"
    [asked] = issuer.requests
    assert (asked.path, form(asked)) == ("/token/", {"grant_type": "client_credentials", "scope": "read"})
    assert b64decode(asked.headers["Authorization"].removeprefix("Basic ")) == b"my+client:s3cret%3A%2B%2F%26"


def test_manifest_may_post_the_secret_and_name_scopes_and_endpoint(bank, issuer):
    more = {"client_auth": "post", "scopes": "a b", "token_url": {"dev": f"{issuer.origin}/t?p=1"}, "audience": "api"}
    bank.add("quotes", QUOTE, oauth=CLIENT | more)

    assert token_sent(bank) == "1"
    [asked] = issuer.requests
    assert (asked.target, asked.headers["Authorization"]) == ("/t?p=1", None)
    assert form(asked).items() >= {"client_secret": "s3cret:+/&", "scope": "a b", "audience": "api"}.items()


@pytest.mark.parametrize(("algorithm", "audience"), [("PS256", None), ("ES256", "the-issuer")])
def test_private_key_jwt(bank, issuer, algorithm, audience):
    bank.write("apis/quotes/key.pem", pem(signing_key(algorithm)))
    client = {"client_id": "c", "private_key": "file:key.pem", "kid": "k1", "algorithm": algorithm}
    bank.add("quotes", protected(issuer), oauth=client | {"assertion_audience": audience})

    token_sent(bank)
    bank.clock.advance(hours=1)
    token_sent(bank)

    (_, earlier), (header, claims) = (verified(form(one)["client_assertion"], algorithm) for one in issuer.requests)
    claims, now = json.loads(claims), bank.clock.now().timestamp()
    assert header == {"alg": algorithm, "kid": "k1"}
    assert claims.pop("jti") != json.loads(earlier)["jti"]
    assert claims == {"iss": "c", "sub": "c", "aud": audience or f"{issuer.origin}/token/", "iat": now, "exp": now + 60}


def test_certificate_alone_proves_the_client_and_has_a_token_of_its_own(bank, authority, tls):
    issuer = bank.provider("issuer", authority.server()).answers(tokens())
    bank.provider("quotes", authority.server())
    both = protected(issuer, security=[{"client": [], "certificate": []}])
    bank.add("quotes", both, oauth={"client_id": "c"}, tls=tls)

    assert [token_sent(bank), token_sent(bank)] == ["1", "1"]
    for name, text in zip(("certificate", "key"), authority.issue("second"), strict=True):
        bank.write(f"apis/quotes/{name}.pem", text)

    assert token_sent(bank) == "2"
    assert [common_name(one) for one in issuer.requests] == ["first", "second"]
    assert form(issuer.requests[0]) == {"grant_type": "client_credentials", "client_id": "c"}


def test_key_and_token_go_together(bank, issuer):
    both = protected(issuer, security=[{"certificate": []}, {"client": [], "key": []}])
    provider = bank.add("quotes", both, oauth=CLIENT, credential="env:SECRET")

    assert token_sent(bank) == "1"
    assert provider.requests[0].headers["X-Key"] == "s3cret:+/&"


def test_one_refresh_serves_every_thread_until_shortly_before_it_expires(bank, issuer):
    bank.add("quotes", protected(issuer), oauth=CLIENT)

    for seconds, expected in ((0, "1"), (500, "1"), (50, "2")):
        bank.clock.advance(seconds=seconds)
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(lambda _: token_sent(bank), range(8))) == {expected}

    assert len(issuer.requests) == 2


def test_each_scope_has_its_token(bank, issuer):
    symbol = QUOTE["/quote"]["get"]["parameters"]
    paths = QUOTE | {"/other": {"get": operation("other", *symbol, security=[{"client": ["write"]}])}}
    bank.add("quotes", protected(issuer, paths), oauth=CLIENT)

    assert [token_sent(bank, f"quotes/{name}") for name in ("quote", "other", "quote")] == ["1", "2", "1"]


def test_revoked_token_is_replaced_and_never_repeated(bank, issuer, caplog):
    echo = reply({"token": "access-token-2"}, 200, {"X-Token": "access-token-2"})
    bank.add("quotes", protected(issuer), oauth=CLIENT).answers(reply({"bad": "access-token-1"}, 401), echo)

    result = bank.tools.call_api("quotes/quote", {"symbol": "A"})

    assert result.data == {"token": "[secret]"}
    assert "access-token" not in everything_said(bank, caplog, result)


@pytest.mark.parametrize(
    ("answer", "mentions"),
    [
        (reply({"error": "invalid_client", "error_description": "s3cret"}, 401), "invalid_client"),
        (reply({"error": "s3cret"}, 400), "HTTP 400"),
        (reply("s3cret", 302, {"Location": "/s3cret"}), "HTTP 302"),
        (reply({"access_token": "s3cret\r\nX: y"}), "no token"),
        (reply({"access_token": "s3cret", "token_type": "DPoP"}), "bearer"),
        (lambda handler: handler.wfile.write(b"s3cret\r\n\r\n"), "broke"),
        (hang_up, "broke"),
    ],
)
def test_token_endpoints_failure_is_named_and_not_quoted(bank, issuer, caplog, answer, mentions):
    issuer.answers(answer)
    provider = bank.add("quotes", protected(issuer), oauth=CLIENT)

    with refused("credential_unavailable", mentions) as caught:
        token_sent(bank)

    assert (provider.requests, len(issuer.requests)) == ([], 1)
    assert "s3cret" not in everything_said(bank, caplog, caught.value)


def test_exchange_acts_for_each_user(bank, issuer, caplog):
    provider = bank.add("quotes", protected(issuer), oauth=CLIENT | {"grant": "token_exchange"})

    sent = [token_sent(bank, user=user, subject_token=f"subject-of-{user}") for user in ("ann", "bo", "ann")]
    with refused("credential_unavailable", "subject_token"):
        token_sent(bank, user="ann")

    assert sent == ["1", "2", "1"]
    assert form(issuer.requests[1]) == {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "scope": "read",
        "subject_token": "subject-of-bo",
        "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
    }
    assert "subject-of" not in f"{[str(one.headers) for one in provider.requests]} {everything_said(bank, caplog)}"


@pytest.mark.parametrize("kind", [None, "urn:ietf:params:oauth:token-type:jwt"])
def test_actor_token_goes_only_to_the_endpoint_and_a_new_one_is_exchanged_anew(bank, authority, tls, caplog, kind):
    issuer = bank.provider("issuer", authority.server()).answers(tokens())
    provider = bank.provider("quotes", authority.server()).answers(reply({"act": "actor-token-1"}))
    exchange = {"grant": "token_exchange", "actor_token": "file:actor"} | ({"actor_token_type": kind} if kind else {})
    bank.add("quotes", protected(issuer), oauth=CLIENT | exchange, tls=tls)
    ann = {"user": "ann", "subject_token": "subject-of-ann"}

    with refused("credential_unavailable", "actor"):
        token_sent(bank, **ann)
    bank.write("apis/quotes/actor", "actor-token-1\n")
    echoes = [bank.toolbox(**ann).call_api("quotes/quote", {"symbol": "A"}).data for _ in range(2)]
    bank.write("apis/quotes/actor", "actor-token-2\n")
    provider.answers(reply())

    assert (token_sent(bank, **ann), echoes) == ("2", [{"act": "[secret]"}] * 2)
    assert [(form(one)["subject_token"], form(one)["actor_token"]) for one in issuer.requests] == [
        ("subject-of-ann", "actor-token-1"),
        ("subject-of-ann", "actor-token-2"),
    ]
    assert form(issuer.requests[0])["actor_token_type"] == (kind or "urn:ietf:params:oauth:token-type:access_token")
    assert "actor-token" not in f"{[str(one.headers) for one in provider.requests]} {everything_said(bank, caplog)}"


def test_subject_token_is_no_part_of_who_the_caller_is():
    caller = Caller(agent="a", subject_token="the-subject")

    assert caller == Caller(agent="a")
    assert "the-subject" not in f"{caller!r} {caller.attributes}"


def test_pinned_version_does_not_use_an_endpoint_that_was_given_up(bank, issuer):
    bank.add("quotes", protected(issuer), oauth=CLIENT)
    bank.add("quotes", protected(bank.provider("newer")), oauth=CLIENT)

    with refused("credential_unavailable", "no longer used"):
        token_sent(bank, "quotes@1/quote")

    assert issuer.requests == []


def test_plain_http_endpoint_needs_consent_outside_dev(bank, issuer, authority, tls):
    bank.provider("quotes", authority.server())
    manifest = {"oauth": CLIENT, "tls": tls}

    bank.prod("permit (principal, action, resource);", quotes=(protected(issuer), manifest | {"allow_http": False}))
    with refused("credential_unavailable", "plain HTTP", "allow_http"):
        token_sent(bank)
    bank.prod(quotes=(protected(issuer), manifest))

    assert token_sent(bank) == "1"
