"""Overlays correct a spec, or say why they no longer fit."""

from copy import deepcopy
from decimal import Decimal

import pytest

from router.exact import exactjson
from router.openapi import apply_overlay, limits, parse_document
from tests.support.bank import refused

DOCUMENT = {"a": {"text": "old", "tags": ["x", "y", "x"], "inner": {"n": 1}}, "b": {}}


def applied(*actions, to=DOCUMENT, version="1.1.0"):
    return apply_overlay(to, {"overlay": version, "x-by": "us", "actions": list(actions)}, "fix.yaml")


@pytest.mark.parametrize("version", ["1.0.0", "1.1.0", Decimal("1.0")])
@pytest.mark.parametrize(
    ("action", "changed"),
    [
        ({"target": "$.a", "update": {"inner": {"m": 2}, "new": 3}}, {"inner": {"n": 1, "m": 2}, "new": 3}),
        ({"target": "$", "update": {"a": {"tags": ["z"]}}}, {"tags": ["x", "y", "x", "z"]}),
        ({"target": "$.a['tags', 'tags']", "update": "z"}, {"tags": ["x", "y", "x", "z"]}),
        ({"target": "$.a.text", "update": None}, {"text": None}),
        ({"target": "$.a.text", "update": "new", "remove": "false", "x-why": 1}, {"text": "new"}),
        ({"target": "$.a.tags[?@ == 'x']", "remove": True, "update": "z"}, {"tags": ["y"]}),
        ({"target": "$.a.tags[0, -1, 2]", "remove": "true"}, {"tags": ["y"]}),
        ({"target": "$..tags[?match(@, 'y|z')]", "remove": True}, {"tags": ["x", "x"]}),
        ({"target": "$[?search(@.text, 'l.')].text", "copy": "$.a.inner.n"}, {"text": 1}),
        ({"target": "$.a.tags", "copy": "$.a.tags"}, {"tags": ["x", "y", "x"] * 2}),
    ],
)
def test_action_changes_its_target_alone(action, changed, version):
    before = deepcopy(DOCUMENT)

    assert applied(action, version=version) == {"a": before["a"] | changed, "b": {}}
    assert before == DOCUMENT


def test_actions_run_in_order_so_that_a_part_can_be_moved():
    moved = applied({"target": "$.b", "copy": "$.a"}, {"target": "$..[?@.text == 'old'].inner", "remove": True})

    assert moved["b"] == moved["a"] == {"text": "old", "tags": ["x", "y", "x"]}


def test_nodes_that_are_shared_change_once_and_apart():
    document = parse_document(b"a: &list [1]\nb: *list\nc: *list", "api.yaml")

    result = applied({"target": "$['a', 'b']", "update": [[]]}, {"target": "$.a[1]", "update": 2}, to=document)

    assert result == {"a": [1, [2]], "b": [1, []], "c": [1]}


def test_fractions_can_be_compared_and_keep_their_digits():
    document = {"n": [Decimal("0.10"), Decimal("2.5"), Decimal("1.000000000000000000010")]}

    result = applied({"target": "$.n[?@ == 0.1 || @ > 2]", "remove": True}, to=document)

    assert exactjson.dumps(result) == b'{"n":[1.000000000000000000010]}'


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ({"target": "$.gone", "update": {}}, "`$.gone` matches nothing"),
        ({"target": "$.gone", "remove": True}, "`$.gone` matches nothing"),
        ({"target": "$.b", "copy": "$.gone"}, "`$.gone` matches nothing"),
        ({"target": "$.b", "copy": "$.*"}, "2 places"),
        ({"target": "$.paths./quote", "remove": True}, "not valid JSONPath"),
        ({"target": "$[?" + "(" * 900 + "@" + ")" * 900 + "]", "remove": True}, "not valid JSONPath"),
        ({"target": "$.a[?match(@, '(')]", "remove": True}, "regular expression"),
        ({"target": "$", "remove": True}, "whole document"),
        ({"target": "$.a.*", "update": 1}, "one kind"),
        ({"target": "$.a", "update": {"tags": "z"}}, "`$.a.tags` is a list"),
        ({"target": "$.a", "updat": {}}, "Did you mean 'update'"),
        ({"target": "$.a"}, "give `update`"),
        ({"target": "$.a", "update": {}, "copy": "$.b"}, "not both"),
        ("$.a", "mapping"),
    ],
)
def test_action_that_does_not_fit_is_named(action, cause):
    with refused("invalid_spec", "fix.yaml", cause):
        applied(action)


@pytest.mark.parametrize("overlay", [None, {"openapi": "3.0.0"}, {"overlay": "1.0.0", "actions": []}])
def test_what_is_no_overlay_is_refused(overlay):
    with refused("invalid_spec", "fix.yaml is not a valid overlay"):
        apply_overlay(DOCUMENT, overlay, "fix.yaml")


def test_unknown_version_is_refused():
    with refused("invalid_spec", "1.0 and 1.1"):
        applied({"target": "$.b", "remove": True}, version="2.0.0")


@pytest.mark.parametrize("target", ["$" + "..*" * 8 + ".no", "$..[?$..*..*..*.no]", "$" + "[0,0,0,0]" * 30])
@pytest.mark.slow
def test_costly_target_is_refused(target):
    with refused("invalid_spec", "more steps"):
        applied({"target": target, "remove": True}, to=exactjson.loads("[" * 150 + "]" * 150))


def test_pattern_that_would_backtrack_ends():
    with refused("invalid_spec", "matches nothing"):
        applied({"target": "$[?match(@, '(a|aa)+')]", "remove": True}, to={"text": "a" * 200 + "!"})


def test_work_of_all_actions_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "MAX_OVERLAY_STEPS", 100)

    with refused("invalid_spec", "action 101", "more steps"):
        applied(*[{"target": "$.b", "update": {}}] * 200)


def test_growth_is_limited():
    with refused("invalid_spec", "16 MB"):
        applied(*[{"target": "$.a", "copy": "$.a"}] * 40, to={"a": ["x" * 100_000]})
    with refused("invalid_spec", "nested"):
        applied({"target": "$" + "[0]" * 149, "copy": "$"}, to=exactjson.loads("[" * 150 + "]" * 150))
