"""Secrets go where the spec says, and nowhere else."""

from base64 import b64encode

import pytest

from tests.support.bank import QUOTE, refused, secured, spec
from tests.support.provider import reply

SECRET = "s3cr/et+key=42"
BEARER = {"type": "http", "scheme": "bearer"}
IN_QUERY = {"type": "apiKey", "in": "query", "name": "token"}
IN_HEADER = {"type": "apiKey", "in": "header", "name": "X-Key"}


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("KEY", SECRET)


def sent(bank):
    bank.tools.call_api("quotes/quote", {"symbol": "A"})
    return bank.provider("quotes").requests[-1]


@pytest.mark.parametrize(
    ("scheme", "header", "value"),
    [
        (BEARER, "Authorization", f"Bearer {SECRET}"),
        ({"type": "http", "scheme": "basic"}, "Authorization", f"Basic {b64encode(f'{SECRET}:'.encode()).decode()}"),
        (IN_HEADER, "X-Key", SECRET),
        ({"type": "apiKey", "in": "cookie", "name": "sid"}, "Cookie", f"sid={SECRET}"),
    ],
)
def test_secret_goes_in_its_schemes_header(bank, scheme, header, value):
    bank.add("quotes", secured(QUOTE, scheme), credential="env:KEY")

    assert sent(bank).headers[header] == value


def test_file_is_found_beside_the_manifest_and_read_at_each_call(bank):
    bank.write("apis/quotes/key.txt", "\ufefffirst-key\r\n")
    bank.add("quotes", secured(QUOTE, IN_QUERY), credential="file:key.txt")

    assert sent(bank).query == {"symbol": "A", "token": "first-key"}
    bank.write("apis/quotes/key.txt", "second-key")
    assert sent(bank).query["token"] == "second-key"


def test_first_alternative_that_the_manifest_can_meet_is_used(bank, monkeypatch):
    monkeypatch.setenv("APP", "app-key")
    schemes = {"user": BEARER, "app": IN_HEADER, "key": IN_QUERY}
    document = spec(QUOTE, security=[{"user": []}, {"app": [], "key": []}], components={"securitySchemes": schemes})
    bank.add("quotes", document, credential={"dev": {"app": "env:APP", "key": "env:KEY"}, "prod": "env:OTHER"})

    request = sent(bank)

    assert (request.headers["X-Key"], request.query["token"]) == ("app-key", SECRET)
    assert "Authorization" not in request.headers


@pytest.mark.parametrize(
    ("manifest", "mentions"),
    [({}, "credential: env:NAME"), ({"credential": "env:UNSET"}, "UNSET"), ({"credential": "file:gone"}, "gone")],
)
def test_call_without_its_secret_is_not_sent(bank, manifest, mentions):
    provider = bank.add("quotes", secured(QUOTE, BEARER), **manifest)

    with refused("credential_unavailable", mentions):
        sent(bank)

    assert provider.requests == []


def test_none_sends_the_request_bare(bank):
    bank.add("quotes", secured(QUOTE, BEARER), credential="none")

    assert "Authorization" not in sent(bank).headers


def test_echoed_secret_reaches_neither_caller_nor_disk(bank):
    def echo(status):
        def answer(handler):
            target = handler.received.target
            body = f'{{"key": "{SECRET}", "escaped": "s3cr\\/et\\u002bkey=42", "url": "{target.lower()}"}}'
            reply(body, status, {"X-Url": target})(handler)

        return answer

    bank.add("quotes", secured(QUOTE, IN_QUERY), credential="env:KEY").answers(echo(200), echo(400))

    result = bank.tools.call_api("quotes/quote", {"symbol": "A"})
    with refused("upstream_failed") as caught:
        sent(bank)
    bank.router.sparql("ASK {}")
    bank.restart()

    assert result.data["key"] == result.data["escaped"] == "[secret]"
    assert "s3cr" not in f"{result} {caught.value.to_dict()}"
    assert not [file for file in bank.home.rglob("*") if file.is_file() and b"s3cr" in file.read_bytes()]


def test_secret_written_into_a_manifest_is_refused_without_being_shown(bank):
    with refused("invalid_spec", "never the secret") as caught:
        bank.add("quotes", QUOTE, credential=SECRET)

    assert SECRET not in str(caught.value)
