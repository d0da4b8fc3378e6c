"""What a caller's value or a provider's reply can cost."""

from decimal import Decimal

import pytest

from router import File
from router.model.errors import InvalidArguments
from router.openapi import Spec, build_request, decode_reply
from tests.support.bank import PAY, refused
from tests.support.provider import reply

NODE = {"$ref": "#/components/schemas/Node"}
BRANCHES = [{"required": ["args"], "properties": {"args": {"items": NODE}, "op": {"enum": [op]}}} for op in "abc"]
FILTER = {"type": "object", "oneOf": [*BRANCHES, {"required": ["field"], "properties": {"field": {"type": "string"}}}]}


def operation(schema):
    content = {"content": {"application/json": {"schema": NODE}}}
    paths = {"/a": {"post": {"requestBody": content, "responses": {"200": content}}}}
    return Spec({"openapi": "3.1.0", "paths": paths, "components": {"schemas": {"Node": schema}}}).operations()[0]


def problem(schema, value):
    try:
        build_request(operation(schema), {"body": value})
    except InvalidArguments as error:
        return error.message
    return None


def tree(depth, leaf):
    return {"op": "c", "args": [tree(depth - 1, leaf)]} if depth else {"field": leaf}


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


def test_a_wrong_leaf_among_recursive_alternatives_is_named_while_that_is_cheap():
    assert "body.args[0].args[0]" in problem(FILTER, tree(2, 1))
    assert "none of the allowed forms" in problem(FILTER, tree(30, 1))
    assert problem(FILTER, tree(30, "name")) is None


def test_the_first_wrong_item_of_a_long_list_is_named():
    schema = {"anyOf": [{"items": {"type": "string"}}, {"type": "null"}]}

    assert problem(schema, ["a"] * 5000 + [1] * 5000).startswith("Invalid argument body[5000]: ")
    assert problem(schema, [1, 2]).count("body[") == 2


def test_each_missing_field_is_named_unless_the_value_is_large():
    schema = {"required": ["a", "b", "c", "d"]}

    assert problem(schema, {}).count("it is required") == 4
    assert problem(schema, {"note": "x" * 100_000}).count("it is required") == 1


def test_a_long_list_of_numbers_is_matched_exactly():
    schema = {"items": {"enum": [1, 2, 3, 4, Decimal("0.10"), None]}}

    assert problem(schema, [Decimal("2.00"), 0.1, None]) is None
    for other in (True, "1", Decimal("0.1000000000000000000001")):
        assert "body[0]: it must be one of [1, 2, 3, 4, 0.1" in problem(schema, [other])


def test_unique_items_are_compared_exactly():
    close = [9 * 10**19 + number for number in range(5000)]

    assert problem({"uniqueItems": True}, [*close, True, 1, "1"]) is None
    assert "non-unique" in problem({"uniqueItems": True}, [{"a": 1, "b": 2}, {"b": 2, "a": Decimal("1.0")}])
    assert operation({"uniqueItems": True}).drift(200, None, [1, 1]) == ["drift: reply breaks the rule `uniqueItems`."]


def test_patterns_that_backtrack_share_one_budget():
    trimmed = {"items": {"pattern": r"^(?!\s)(.*)(\S)$"}}

    assert problem(trimmed, ["Jane Doe"] * 2000 + ["a" * 100_000]) is None
    assert "body[1]: the value does not match" in problem(trimmed, ["Jane", " Doe"])
    assert "too costly" in problem({"pattern": "(?=.*x)a"}, "a" * 500_000)
    assert "too costly" in problem({"not": {"pattern": r"^(a|aa)+\1b"}}, "a" * 60)


def test_a_number_with_endless_decimals_is_refused():
    assert "400 digits" in problem({"multipleOf": 3}, Decimal("1." + "3" * 1000))


@pytest.mark.parametrize(
    ("charset", "body", "text"), [("utf-7", b"+2D0-", "\ufffd"), ("punycode", b"a-b", "a-b"), ("latin-1", b"\xe9", "é")]
)
def test_a_reply_is_decoded_only_to_valid_text_by_a_real_charset(charset, body, text):
    assert decode_reply(f"text/plain; charset={charset}", body) == text


@pytest.mark.parametrize("body", [nested(600), File("text"), memoryview(b"abcd")[::2]], ids=["deep", "file", "view"])
def test_an_odd_argument_is_refused_on_the_record(bank, body):
    provider = bank.add("payments", PAY)

    with refused("invalid_arguments"):
        bank.tools.call_api("payments/pay", {"body": body}, idempotency_key="k")

    assert (provider.requests, len(bank.records(kind="refusal"))) == ([], 1)


@pytest.mark.parametrize("media_type", ["application/json", "text/plain"])
def test_a_payment_whose_reply_is_too_deep_has_an_outcome(bank, media_type):
    provider = bank.add("payments", PAY, operations={"pay": {"audit_fields": {"state": "s"}}})
    provider.answers(reply(b'{"s":' + b"[" * 600 + b"]" * 600 + b"}", headers={"Content-Type": media_type}))

    if media_type == "text/plain":
        bank.tools.call_api("payments/pay", {"body": {}}, idempotency_key="k")
    else:
        with refused("outcome_unknown"):
            bank.tools.call_api("payments/pay", {"body": {}}, idempotency_key="k")

    assert (len(provider.requests), len(bank.records(kind="outcome"))) == (1, 1)
