from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.arazzo import Context, Criterion, evaluate, is_met

BODY = {"status": "Authorised", "amount": "10.50", "funded": False, "none": None, "a/b": 1}
BODY["items"] = [{"id": "007", "price": Decimal("0.10000000000000000001")}, {"id": "b", "price": 3}]
CONTEXT = Context(
    inputs={"limit": Decimal("9.5"), "a.b": 1, "who": {"name": "O'Neil"}},
    steps={"first": {"id": "p-1"}},
    workflows={"other": {"outputs": {"n": 2}}},
    status=201,
    headers={"X-Count": "12"},
    body=BODY,
    arguments={"id": "a1", "body": {"n": 4}},
)


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("$inputs.who#/name", "O'Neil"),
        ("$inputs.a.b", 1),
        ("$response.body.items[1].id", "b"),
        ("$response.body#/a~1b", 1),
        ("$response.header.x-count", "12"),
        ("$request.path.id", "a1"),
        ("$request.body#/n", 4),
        ("$workflows.other.outputs.n", 2),
        ("{$steps.first.outputs.id} of {$inputs.limit}", "p-1 of 9.5"),
        ("$5 off", "$5 off"),
        ("$inputs.who.__class__", None),
        ({"a": "$inputs.absent", "b": "for {$inputs.absent}", "c": "$response.body#/none"}, {"c": None}),
        ({"context": "$response.body", "selector": "$.items[?@.price > 1].id", "type": "jsonpath"}, ["b"]),
        ({"context": "$response.body", "selector": "$.items[0]", "type": "jsonpath"}, BODY["items"][0]),
        ({"context": "$response.body", "selector": "/amount", "type": "jsonpointer"}, "10.50"),
    ],
)
def test_a_template_is_filled_in(template, value):
    assert evaluate(template, CONTEXT) == value


@pytest.mark.parametrize(
    ("condition", "met"),
    [
        ("$statusCode==200||$statusCode==201", True),
        ("$statusCode == 201 || $statusCode == 200 && false", True),
        ("($statusCode == 201 || $statusCode == 200) && false", False),
        ("$response.body#/status == 'AUTHORISED'", True),
        ("$response.body#/amount > $inputs.limit", True),
        ("$response.body#/amount > '9'", True),
        ("$response.body#/status > '9'", False),
        ("$response.body#/items/0/id == '7'", False),
        ("$response.body#/items/0/price > 0.1", True),
        ("$response.body.items.length == 2", True),
        ("$inputs.who.name == 'O''Neil'", True),
        ("$response.body#/funded", False),
        ("!$response.body#/funded", True),
        ("$response.body#/funded == 0", False),
        ("$response.body#/funded != null", True),
        ("$response.body#/absent == null", True),
        ("$response.body#/absent != null", False),
        ("$response.body#/absent != 'Rejected'", False),
        ("$response.body#/absent < 5", False),
    ],
)
def test_a_simple_condition(condition, met):
    assert is_met(Criterion(condition=condition), CONTEXT) is met


@pytest.mark.parametrize(
    ("language", "subject", "condition", "met"),
    [
        ("regex", "$statusCode", r"^2\d{2}$", True),
        ("regex", "$statusCode", "^200$", False),
        ("regex", "$response.body#/absent", ".*", False),
        ("jsonpath", "$response.body", "$.items[?@.price > 0.1 && @.price < 1]", True),
        ("jsonpath", "$response.body", "$.items[?@.price == 0.1]", False),
        ("jsonpath", "$response.body", "$.items[?@.price > {$inputs.limit}]", False),
        ("jsonpath", "$response.body", "$[?$.funded == true]", False),
        ("jsonpath", "$response.body", "$[?$.funded == false]", True),
    ],
)
def test_a_pattern_or_a_query(language, subject, condition, met):
    assert is_met(Criterion(condition=condition, type=language, context=subject), CONTEXT) is met


@given(st.lists(st.sampled_from([*"'\"\\.*|()[]{}$@ a1\né", "{$inputs.v}", "' || @ != '"])).map("".join))
@pytest.mark.slow
def test_a_value_in_a_criterion_matches_only_itself(text):
    criteria = [("jsonpath", "$response.body", f"$[?@ == {mark}{{$inputs.v}}{mark}]") for mark in ("'", '"', "")]
    for language, subject, condition in [*criteria, ("regex", "$response.body#/0", "^{$inputs.v}$")]:
        criterion = Criterion(condition=condition, type=language, context=subject)
        assert is_met(criterion, Context(inputs={"v": text}, body=[text]))
        assert not is_met(criterion, Context(inputs={"v": text}, body=["other"]))
