"""A manifest without a spec describes its operations itself."""

import pytest

from tests.support.bank import refused
from tests.support.provider import reply

RATES = """\
name: rates
server: SERVER
credential: none
endpoints:
  GET /rates/{currency}:
    id: getRate
    summary: Get an exchange rate
    query: {days: 3}
    reply: |
      {"rate": 1.1, "trader": {"email": "ann@example.com"}}
  POST /deals:
    id: deal
    body: {amount: 10, note: text}
    required: amount
operations:
  deal: {owner: dealing}
"""


def test_its_operations_are_found_described_checked_and_called(bank):
    provider = bank.provider("rates")
    provider.answers(reply({"rate": 2}))
    bank.router.onboard(bank.write("apis/rates.yaml", RATES.replace("SERVER", provider.origin)).parent)

    assert bank.tools.find("exchange rate").candidates[0].operation.id == "rates/getRate"
    assert "trader" in bank.tools.describe("rates/getRate").text
    assert "ann@" not in bank.tools.describe("rates/getRate").text + bank.router.manifest_text("rates")
    assert bank.tools.call_api("rates/getRate", {"currency": "EUR", "days": 1}).data == {"rate": 2}
    assert (provider.requests[0].path, provider.requests[0].query) == ("/rates/EUR", {"days": "1"})
    with refused("invalid_arguments", "amount"):
        bank.tools.call_api("rates/deal", {"body": {"note": "x"}})


def test_it_is_synced_printed_and_submitted_like_any_manifest(bank):
    text = RATES.replace("SERVER", "https://rates.example")
    file = bank.write("rates.yaml", text)
    bank.router.onboard(file)

    assert not bank.router.onboard(bank.write("other/copy.yaml", bank.router.manifest_text("rates"))).apis[0].changed
    assert bank.router.submissions.check(text).ok
    with refused("invalid_arguments", "a manifest already"):
        bank.router.draft(file)
    bank.write("rates.yaml", text.replace('"rate": 1.1, ', ""))
    bank.router.sync()
    assert bank.router.diff("rates@1", "rates@2").level == "breaking"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("reply:", "replies:", "unknown key"),
        ("required: amount", "required: amuont", "amuont"),
        ("POST /deals", "/deals", "a method and a path"),
        ("id: deal", "id: getRate", "another endpoint"),
        ('"rate": 1.1', "rate 1.1", "not valid JSON"),
        ("credential: none", "spec: other.yaml", "not both"),
    ],
)
def test_a_mistake_is_named(bank, old, new, words):
    checked = bank.router.submissions.check(RATES.replace("SERVER", "https://rates.example").replace(old, new))

    assert words in checked.errors[0].message
