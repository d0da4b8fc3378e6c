"""However a provider wraps a secret that it repeats, the caller does not get it."""

import gzip
import random

import pytest

from router import RouterError
from tests.support.bank import QUOTE, refused, secured
from tests.support.provider import reply

SECRET = "s3cretkey42"


@pytest.fixture
def provider(bank, monkeypatch):
    monkeypatch.setenv("KEY", f"{SECRET}:X")
    return bank.add("quotes", secured(QUOTE, {"type": "http", "scheme": "basic"}), credential="env:KEY")


def data(bank):
    return bank.tools.call_api("quotes/quote", {"symbol": "A"}).data


def test_key_sent_as_the_user_name_is_masked(bank, provider):
    provider.answers(reply({"key": SECRET}))

    assert data(bank) == {"key": "[secret]"}


def test_deeply_nested_reply_is_scrubbed_whether_or_not_it_can_be_read(bank, provider):
    provider.answers(*(reply("[" * depth + f'"{SECRET}"' + "]" * depth) for depth in (100, 600)))

    found = data(bank)
    for _ in range(100):
        [found] = found
    with pytest.raises(RouterError) as caught:
        data(bank)

    assert found == "[secret]"
    assert caught.value.body.strip("[]") == '"[secret]"'


def test_reply_compressed_twice_is_scrubbed(bank, provider):
    provider.answers(
        reply(gzip.compress(gzip.compress(f'"{SECRET}"'.encode())), 200, {"Content-Encoding": "gzip, gzip"})
    )

    assert data(bank) == "[secret]"


def test_compression_that_cannot_be_undone_is_not_delivered(bank, provider):
    provider.answers(reply(b"\x1b\x03\x00abc", 200, {"Content-Encoding": "br", "Content-Type": "application/pdf"}))

    with refused("upstream_failed", "compressed with br"):
        data(bank)


def test_gzip_of_many_members_is_read_whole_and_refused_if_cut(bank, provider):
    filler = random.Random(1).randbytes(50_000).hex()
    members = [gzip.compress(one.encode()) for one in (f'["{filler}", "', *SECRET, '"]')]
    body = gzip.compress(b"") * 2000 + b"".join(members)
    provider.answers(*(reply(one, 200, {"Content-Encoding": "gzip"}) for one in (body, body[:-3])))

    assert data(bank) == [filler, "[secret]"]
    with refused("upstream_failed", "damaged"):
        data(bank)
