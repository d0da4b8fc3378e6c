"""Policy sees the amount that the provider will act on."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.bank import EVERYONE, EXAMPLES, Bank, operation, parameter, refused

FLAT = {"amount": {"money": "body.amount", "currency": "body.currency"}}
NESTED = {"amount": {"money": "body.sum.value", "currency": "body.sum.currency"}}
SMALL = {"amount": 5, "currency": "GBP"}
XML = {"xml": {"name": "Payment"}, "properties": {"amount": {"xml": {"name": "InstdAmt"}}, "currency": {}}}


def post(name, media_type="application/json", schema=None, *parameters, **content):
    body = {"content": {media_type: {"schema": {"type": "object", **(schema or {})}, **content}}}
    return {f"/{name}": {"post": operation(name, *parameters, requestBody=body)}}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    form = "application/x-www-form-urlencoded"
    paths = post("json") | post("nested") | post("batch", schema={"type": "array"})
    paths |= post("query", "application/json", None, parameter("amount"))
    paths |= post("form", form, encoding={"extra": {"style": "form", "explode": True}})
    paths |= post("xml", "application/xml", XML)
    batch = {"amount": {"money": "sum(body[].amount)", "currency": "body[0].currency"}}
    manifest = {"facts": FLAT, "operations": {"nested": {"facts": NESTED}, "batch": {"facts": batch}}}
    bank = Bank(tmp_path_factory.mktemp("facts"))
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", pay=(paths, manifest))
    yield bank
    bank.close()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("json", {"body": SMALL | {"Amount": 1000000}}),
        ("json", {"body": SMALL | {"CURRENCY": "BTC"}}),
        ("json", {"body": SMALL | {"amount.value": 1000000}}),
        ("nested", {"body": {"sum": {"value": 5, "currency": "GBP", "Value": 1000000}}}),
        ("nested", {"body": {"sum": {"value": 5, "currency": "GBP"}, "Sum": {"value": 1000000}}}),
        ("nested", {"body": {"sum": {"value": 5, "currency": "GBP"}, "sum[value]": 1000000}}),
        ("batch", {"body": [SMALL, SMALL | {"Amount": 1000000}]}),
        ("query", {"body": SMALL, "amount": "1000000"}),
        ("form", {"body": SMALL | {"amount[]": 1000000}}),
        ("form", {"body": SMALL | {"extra": {"amount": 1000000}}}),
        ("xml", {"body": SMALL | {"InstdAmt": 1000000}}),
        ("json", {"body": SMALL | {"amount": "1000000e-4"}}),
    ],
)
def test_a_request_that_could_be_read_as_another_amount_is_refused(shared, name, arguments):
    before = len(shared.provider("pay").requests)

    with refused("invalid_arguments"):
        shared.tools.call_api(f"pay/{name}", arguments)

    assert len(shared.provider("pay").requests) == before


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("json", {"body": SMALL | {"amount_note": "rent", "fee": {"amount": 1}}}),
        ("query", {"body": SMALL, "amount": "5"}),
        ("batch", {"body": [SMALL, SMALL | {"amount": 7}]}),
        ("xml", {"body": SMALL}),
    ],
)
def test_fields_that_only_resemble_the_amount_are_sent(shared, name, arguments):
    assert shared.tools.call_api(f"pay/{name}", arguments).status == 200


@given(
    letters=st.tuples(*(st.sampled_from([letter, letter.upper(), f"_{letter}"]) for letter in "amount")),
    suffix=st.sampled_from(["", "[]", "[0]", " ", "\x00x", ".value"]),
)
def test_no_respelling_of_the_amount_passes_unattended(shared, letters, suffix):
    body = SMALL | {"".join(letters) + suffix: 1000000}

    if len(body) == len(SMALL):
        assert shared.tools.dry_run("pay/form", {"body": body}).needs_approval
    else:
        with refused("invalid_arguments", "could be read in place"):
            shared.tools.dry_run("pay/form", {"body": body})
