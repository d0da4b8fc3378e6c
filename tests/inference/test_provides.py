"""A mapping is inferred only where the spec establishes it. Drafts suggest the rest."""

import json
import re
from decimal import Decimal

import pytest

from tests.support.bank import operation, parameter, refused, spec
from tests.support.models import ScriptedModel
from tests.support.provider import reply

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
DAY = {"type": "string", "format": "date"}
FLAG = {"enum": ["CREDIT", "DEBIT"]}


def record(**properties):
    return {"type": "object", "properties": properties}


def listed(**properties):
    return record(data={"type": "array", "items": record(**properties)})


def described(text, kind="number"):
    return {"type": kind, "description": text}


def read(path, schema, *parameters, summary="", **content):
    in_path = [parameter(name, "path") for name in re.findall(r"{(\w+)}", path)]
    responses = {"200": {"description": "OK", "content": {"application/json": {"schema": schema, **content}}}}
    return {path: {"get": operation("read", *in_path, *parameters, summary=summary, responses=responses)}}


def ledger(amount, path="/accounts/{id}/transactions", example=None, **more):
    return read(path, listed(id=TEXT, amount=amount, currency=TEXT, bookingDate=DAY, **more), example=example)


def entry(amount, **more):
    return {"id": "t1", "amount": amount, "currency": "EUR", "bookingDate": "2031-03-01", **more}


def provided(bank):
    return [name for listed in bank.router.operations("core") for name in listed.provides]


def amounts(bank):
    return [one["amount"] for one in bank.tools.call_api("Transactions", {"account_id": "a1"}).data]


@pytest.mark.parametrize(
    ("paths", "spent"),
    [
        (ledger(described("Negative for debits.")), entry(-12.5)),
        (ledger(described("Positive when money moves out of the account; negative for deposits.")), entry(12.5)),
        (ledger(described("In minor units. Outgoing payments are negative.", "integer")), entry(-1250)),
        (ledger(NUMBER, direction=FLAG), entry(12.5, direction="DEBIT")),
        (ledger({"type": "string", "example": "1.00"}, type=FLAG), entry("12.50", type="DEBIT")),
    ],
)
def test_money_out_is_negative_and_in_major_units(bank, paths, spent):
    provider = bank.add("core", paths, infer=True).answers(reply({"data": [spent]}))

    assert amounts(bank) == [Decimal("-12.5")]
    assert provider.requests[0].path == "/accounts/a1/transactions"


@pytest.mark.parametrize(
    "paths",
    [
        ledger(NUMBER),
        ledger(described("Never negative for debits.")),
        ledger(described("Negative for debits. Withdrawals are positive.")),
        ledger(described("Negative for debits.", "integer")),
        ledger(described("Negative for debits.", "string")),
        ledger(described("In thousands. Negative for debits.")),
        ledger(described("Negative for debits."), scale={"type": "integer"}),
        ledger(NUMBER, type={"enum": ["CREDIT", "DEBIT", "FEE"]}),
        ledger(NUMBER, type={"enum": ["CREDIT_CARD", "DEBIT_CARD"]}),
        ledger(described("Negative for debits."), path="/loans/{accountId}/transactions"),
        read("/accounts/{id}/balance", record(balance=described("Positive when owed."), currency=TEXT)),
        read("/accounts/{id}/balance", record(balance={"type": "number", "minimum": 0}, currency=TEXT)),
        read("/accounts", listed(id=TEXT, name=TEXT, currency=TEXT), summary="List accounts"),
        read("/cards", listed(id=TEXT, name=TEXT), summary="List greeting cards"),
        read("/locates/quote", record(price=NUMBER), parameter("symbol"), summary="Borrow fee"),
        read("/crypto/quote", record(price=NUMBER), parameter("symbol")),
        read("/quote", record(b=described("Bid price"), a=described("Ask price")), parameter("symbol")),
        read("/quote", record(price=NUMBER), parameter("symbol"), parameter("venue", required=True)),
        read("/quote", record(price=NUMBER)),
    ],
)
def test_what_is_not_established_is_not_mapped(bank, paths):
    bank.add("core", paths, infer=True)

    assert provided(bank) == []


def test_only_booked_entries_of_the_account_are_given(bank):
    status = {"enum": ["pending", "posted"]}
    paths = ledger(described("Negative for debits."), path="/transactions", status=status, accountId=TEXT)
    rows = [(1, "a1", "posted"), (2, "a1", "pending"), (3, "a2", "posted")]
    body = {"data": [entry(amount, accountId=account, status=status) for amount, account, status in rows]}
    bank.add("core", paths, infer=True).answers(reply(body))

    assert amounts(bank) == [1]


def test_the_booked_balance_is_taken_from_a_list(bank):
    kinds = {"enum": ["available", "closingBooked", "interimBooked"]}
    item = record(type=kinds, amount=record(value=NUMBER, currency=TEXT), creditDebit=FLAG)
    paths = read("/accounts/{id}/balances", record(balances={"type": "array", "items": item}))
    balances = [
        {"type": kind, "amount": {"value": value, "currency": "EUR"}, "creditDebit": "DEBIT"}
        for value, kind in enumerate(kinds["enum"])
    ]
    bank.add("core", paths, infer=True).answers(reply({"balances": balances}))

    assert bank.tools.call_api("AccountBalance", {"account_id": "a1"}).data["balance"] == -2


def test_an_abbreviated_field_is_known_by_its_description(bank):
    trade = record(T=TEXT, t={"type": "integer"}, s=described("Size of the trade."), p=described("Price of the trade."))
    paths = read("/trades/latest", record(trades={"additionalProperties": trade}), parameter("symbols"))
    body = {"trades": {"OTHER": {"p": 1}, "ACME": {"T": "ACME", "t": 1797607807250000000, "s": 9, "p": 3.5}}}
    bank.add("core", paths, infer=True).answers(reply(body))

    tick = bank.tools.call_api("PriceTick", {"ticker": "ACME"}).data

    assert (tick["price"], tick["as_of"].year) == (Decimal("3.5"), 2026)
    assert "Price of the trade" in bank.router.manifest_text("core")


def test_a_record_is_read_inside_its_envelope(bank):
    paths = read("/quote", record(result=record(t={"type": "integer"}, c=described("Last price"))), parameter("symbol"))
    bank.add("core", paths, infer=True).answers(reply({"result": {"t": 1797607807, "c": 3}}))

    tick = bank.tools.call_api("PriceTick", {"ticker": "ACME"}).data

    assert (tick["price"], tick["as_of"].year) == (3, 2026)


def test_a_rate_is_picked_by_its_currency(bank):
    paths = read("/exchange-rates", record(rates={"type": "object"}), parameter("base"))
    provider = bank.add("core", paths, infer=True).answers(reply({"rates": {"CHF": 0.9, "GBP": 0.8}}))

    assert bank.tools.call_api("FxRate", {"base": "USD", "quote": "GBP"}).data["rate"] == Decimal("0.8")
    assert provider.requests[0].query == {"base": "USD"}


def test_a_banks_accounts_are_listed(bank):
    paths = read("/retail/v2/accounts", listed(id=TEXT, nickname=TEXT, iban=TEXT))
    bank.add("core", paths, infer=True).answers(reply({"data": [{"id": "a1", "nickname": "Rent", "iban": "X"}]}))

    [account] = bank.tools.call_api("AccountList", {}).data

    assert (account["account_id"], account["name"]) == ("a1", "Rent")


def draft(bank, paths, **options):
    document = spec(paths, servers=[{"url": bank.provider("core").origin}])
    return bank.router.draft(bank.write("core.json", document), **options)


def test_a_suggestion_stays_off_when_the_draft_is_confirmed(bank):
    bank.provider("core").answers(reply({"data": [entry(5)]}))
    text = re.sub(r"(?m)^# ", "", draft(bank, ledger(NUMBER)))
    assert "Not established: the sign of `amount` is not stated." in text

    bank.router.onboard(bank.write("core.yaml", text))
    with refused("unknown_operation"):
        amounts(bank)

    bank.router.onboard(bank.write("core.yaml", re.sub(r"(?m)^##> ", "", text)))
    assert amounts(bank) == [5]


def written(**result):
    fields = {"transaction_id": "id", "amount": "negate(amount)", "currency": "currency", **result}
    return "```json\n" + json.dumps({"arguments": {"id": "{account_id}"}, "each": "data", "result": fields}) + "\n```"


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (written(), '"amount": "-5"'),
        (written(amount="total"), "which the reply's schema does not have"),
        (written(amount="currency"), "in the spec's example, `amount` is not a decimal"),
        (written(amount="negate("), "valid JMESPath"),
        ("I cannot tell.\nowner: me", "not the JSON that was asked for"),
    ],
)
def test_a_models_mapping_is_checked_and_is_only_a_suggestion(bank, answer, told):
    model = ScriptedModel(*[lambda: answer] * 5)

    text = draft(bank, ledger(NUMBER, example={"data": [entry(5)]}), model=model)

    assert told in text
    assert ("negate(amount)" in text) == (answer == written())
    bank.router.onboard(bank.write("core.yaml", re.sub(r"(?m)^# ", "", text)))
    assert provided(bank) == []


def test_a_customers_accounts_are_accounts(bank):
    bank.add("core", read("/accounts", listed(id=TEXT, iban=TEXT), summary="List the customer's accounts"), infer=True)

    assert provided(bank) == ["AccountList"]
