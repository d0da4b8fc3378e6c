"""With `infer`, policy sees a write's amount and payee, and valid calls stay possible."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.errors import InvalidManifest
from tests.support.bank import EVERYONE, EXAMPLES, Bank, operation, parameter, refused

TEXT, NUMBER, WHOLE = {"type": "string"}, {"type": "number"}, {"type": "integer"}


def record(**properties):
    return {"type": "object", "properties": properties}


def many(items):
    return {"type": "array", "items": items}


def post(name, schema):
    return {f"/{name}": {"post": operation(name, requestBody={"content": {"application/json": {"schema": schema}}})}}


MONEY = record(amount=TEXT, currency=TEXT)
CENTS = record(value=WHOLE | {"description": "In minor units."}, currency=TEXT)
ACCOUNT = record(iban=TEXT, sortCode=TEXT, accountNumber=TEXT, name=TEXT)
PATHS = (
    post("payments", record(instructedAmount=MONEY, fee=MONEY, debtorAccount=ACCOUNT, creditorAccount=ACCOUNT))
    | post("refunds", record(amount=CENTS))
    | post("captures", record(amount=WHOLE, currency=TEXT))
    | post("batches", record(payments=many(MONEY)))
    | post("journal", record(Amount=NUMBER))
    | post("loose", record(amount={"properties": {"value": {}, "currency": {}}}))
    | post("ueberweisungen", record(betrag=NUMBER, waehrung=TEXT, empfaengerIban=TEXT))
    | post("limits", MONEY)
    | post("standing", record(firstPaymentAmount=MONEY, recurringPaymentAmount=MONEY))
    | post("twofold", record(amount=TEXT, totalAmount=TEXT, currency=TEXT))
    | post("headed", record(amount=TEXT, currency=TEXT, payments=many(MONEY)))
    | post("at-odds", record(amount=NUMBER | {"description": "In cents.", "example": 27.5}, currency=TEXT))
    | post("scaled", record(amount=record(value=TEXT, assetCode=TEXT, assetScale=WHOLE)))
    | {"/send": {"post": operation("send", parameter("amount"), parameter("currency"))}}
)
TO_ANN = """@id("to-ann") forbid (principal, action == Action::"call", resource)
when { context.facts has payee && !["GB1", "112233/12345678"].contains(context.facts.payee) };"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("inferred-facts"))
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", TO_ANN, pay=(PATHS, {"infer": True}))
    yield bank
    bank.close()


def facts_of(bank, name):
    return bank.router.manifest("pay")["operations"].get(f"POST /{name}", {}).get("facts", {})


def waits(bank, name, body):
    return bank.tools.dry_run(f"pay/{name}", {"body": body}).needs_approval


def pounds(amount):
    return {"amount": str(amount), "currency": "GBP"}


@pytest.mark.parametrize(
    ("name", "money", "currency", "minor_units"),
    [
        ("payments", "body.instructedAmount.amount", "body.instructedAmount.currency", False),
        ("refunds", "body.amount.value", "body.amount.currency", True),
        ("captures", "body.amount", "body.currency", True),
        ("batches", "body.payments[].amount", "body.payments[].currency", False),
        ("journal", "body.Amount", "'XXX'", False),
        ("ueberweisungen", "body.betrag", "body.waehrung", False),
        ("send", "amount", "currency", False),
    ],
)
def test_the_amount_is_found_with_its_currency_and_unit(shared, name, money, currency, minor_units):
    fact = facts_of(shared, name)["amount"]

    assert (fact["money"], fact["currency"], fact.get("minor_units", False)) == (money, currency, minor_units)


@pytest.mark.parametrize("name", ["limits", "standing", "twofold", "headed", "at-odds", "scaled"])
def test_a_doubtful_amount_is_left_out(shared, name):
    assert "amount" not in facts_of(shared, name)


def test_a_whole_number_of_an_unstated_unit_is_left_out(bank):
    bank.add("pay", post("captures", record(amount=WHOLE, currency=TEXT)) | post("payments", MONEY), infer=True)

    assert "amount" in facts_of(bank, "payments")
    assert "amount" not in facts_of(bank, "captures")


@given(pence=st.integers(99_990, 100_010))
def test_minor_units_meet_the_threshold_exactly(shared, pence):
    assert waits(shared, "refunds", {"amount": {"value": pence, "currency": "GBP"}}) == (pence > 100_000)


@pytest.mark.parametrize(("currency", "expected"), [("JPY", "12345"), ("eur", "123.45"), ("KWD", "12.345")])
def test_the_approver_sees_minor_units_converted_by_currency(shared, currency, expected):
    with refused("approval_required") as caught:
        shared.tools.call_api("pay/refunds", {"body": {"amount": {"value": 12345, "currency": currency}}})

    request = shared.router.approvals.show(caught.value.approval_id, actor="supervisor").request
    assert Decimal(request["facts"]["amount"]["amount"]) == Decimal(expected)


def test_a_batch_counts_as_its_total(shared):
    assert not waits(shared, "batches", {"payments": [pounds(500), pounds(500)]})
    assert waits(shared, "batches", {"payments": [pounds(500), pounds("500.01")]})


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("refunds", {}),
        ("refunds", {"amount": {"value": 5}}),
        ("payments", {"instructedAmount": {"amount": "5"}}),
        ("batches", {"payments": []}),
        ("journal", {"Amount": 5}),
    ],
)
def test_a_call_without_an_amount_or_a_currency_waits_and_is_not_denied(shared, name, body):
    assert waits(shared, name, body)


@pytest.mark.parametrize(
    ("code", "name", "body"),
    [
        ("denied", "refunds", {"amount": {"value": 5, "currency": "ABC"}}),
        ("denied", "refunds", {"amount": {"value": 5, "currency": "XAU"}}),
        ("denied", "payments", {"instructedAmount": pounds("1,000,000")}),
        ("denied", "payments", {"instructedAmount": pounds("")}),
        ("denied", "loose", {"amount": 1000000}),
        ("denied", "loose", {"amount": {"value": [1, 2], "currency": "GBP"}}),
        ("denied", "batches", {"payments": [pounds(1000000), pounds(-999999)]}),
        ("denied", "batches", {"payments": [pounds(5), {"currency": "GBP"}]}),
        ("denied", "batches", {"payments": [pounds(5), {"amount": "5"}]}),
        ("denied", "batches", {"payments": [pounds(5), {"amount": "5", "currency": "KWD"}]}),
        ("invalid_arguments", "refunds", {"Amount": {"value": 1000000, "currency": "GBP"}}),
        ("invalid_arguments", "payments", {"creditorAccount": {"IBAN": "GB2"}}),
    ],
)
def test_a_value_that_is_given_but_unclear_fails_closed(shared, code, name, body):
    with refused(code, "the fact" if code == "invalid_arguments" else "cannot be read"):
        shared.tools.call_api(f"pay/{name}", {"body": body})


@pytest.mark.parametrize(
    "account", [{"iban": "GB1", "name": "Ann"}, {"sortCode": "112233", "accountNumber": "12345678"}]
)
def test_the_payee_is_whichever_identifiers_are_given(shared, account):
    body = {"instructedAmount": pounds(5), "debtorAccount": {"iban": "GB9"}, "creditorAccount": account}

    assert shared.tools.call_api("pay/payments", {"body": body}).status == 200


def test_a_known_payee_does_not_hide_a_second_identifier(shared):
    body = {"instructedAmount": pounds(5), "creditorAccount": {"iban": "GB1", "accountNumber": "666"}}

    with refused("denied"):
        shared.tools.call_api("pay/payments", {"body": body})


def test_minor_units_are_only_for_money(bank):
    with pytest.raises(InvalidManifest, match="only for `money`"):
        bank.add("pay", post("payments", MONEY), facts={"count": {"integer": "body.amount", "minor_units": True}})
