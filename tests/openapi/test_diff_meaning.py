"""The diff rates what a change means for callers, however the spec spells it."""

import pytest

from tests.openapi.test_diff import INTEGER, STRING, api, changes, having, ref, worst

JSON = "application/json"
SIDES = STRING | {"enum": ["buy", "sell"]}
BUY, SELL, HOLD = ({"const": value} for value in ("buy", "sell", "hold"))


def one_of(*options):
    return {"oneOf": list(options)}


def needing(*names, **properties):
    return having(**dict.fromkeys(names, STRING) | properties) | {"required": [*names, *properties]}


def closed(schema):
    return schema | {"additionalProperties": False}


def operation(**keys):
    return {"openapi": "3.1.0", "paths": {"/a": {"post": keys}}}


def content(media_type=JSON, schema=STRING):
    return {"content": {media_type: {"schema": schema}}}


@pytest.mark.parametrize(
    ("old", "new", "in_body", "in_reply"),
    [
        (SIDES, STRING | one_of(BUY, SELL), None, None),
        (SIDES, one_of(SELL, BUY), None, None),
        (one_of(BUY, SELL), SIDES, None, None),
        (SIDES, {"anyOf": [STRING | {"enum": ["buy"]}, ref("Sell")]}, None, None),
        ({"type": "number", "enum": [1, 2]}, one_of({"const": 1}, {"const": 2}), None, None),
        (SIDES | {"nullable": True}, one_of(BUY, SELL, {"const": None}), None, None),
        (SIDES | {"nullable": True}, one_of(BUY, SELL, {"type": "null"}), None, None),
        (SIDES, one_of(BUY, SELL, HOLD), "safe", "breaking"),
        (one_of(BUY, SELL, HOLD), SIDES, "breaking", "safe"),
        (SIDES, {"anyOf": [BUY, SELL, STRING]}, "safe", "breaking"),
        (SIDES, one_of(BUY, SELL, BUY), "breaking", "safe"),
        (SIDES, one_of(BUY | {"description": "Always choose this."}, SELL), "review", "review"),
        (one_of(BUY, SELL), one_of(BUY, SELL | {"deprecated": True}), "review", "review"),
    ],
)
def test_constants_are_read_as_an_enum(old, new, in_body, in_reply):
    found = [worst(api(old, where), api(new, where, {"Sell": SELL})) for where in ("body", "reply")]
    assert found == [in_body, in_reply]


CARD, BANK = needing("pan", kind={"const": "card"}), needing("iban", kind={"const": "bank"})
TAGGED = {"discriminator": {"propertyName": "kind"}}
PAIR = having(iban=STRING, bic=STRING)


@pytest.mark.parametrize(
    ("old", "new", "level"),
    [
        (needing("iban", "bic"), one_of(PAIR | {"required": ["iban"]}, PAIR | {"required": ["bic"]}), "review"),
        (INTEGER, one_of(INTEGER, {"type": "number"}), "review"),
        (SIDES, one_of(BUY, SELL, STRING), "review"),
        (one_of(STRING, needing("a")), one_of(STRING, needing("a"), needing("b")), "review"),
        (one_of(needing("a"), needing("b")), one_of(needing("a"), having(b=STRING)), "review"),
        (one_of(CARD, BANK), one_of(CARD, needing("iban", kind={"enum": ["bank", "card"]})), "review"),
        (
            one_of(INTEGER | {"maximum": 0}, INTEGER | {"minimum": 1}),
            one_of(INTEGER | {"maximum": 1}, INTEGER | {"minimum": 1}),
            "review",
        ),
        (INTEGER | {"maximum": 0}, one_of(INTEGER | {"maximum": 0}, INTEGER | {"exclusiveMinimum": 0}), "safe"),
        (CARD, one_of(CARD, BANK), "safe"),
        (closed(needing("a")), one_of(closed(needing("a")), closed(needing("b"))), "safe"),
        (needing("a"), {"anyOf": [needing("a"), needing("b")]}, "safe"),
        (one_of(STRING, needing("a")) | TAGGED, one_of(STRING, needing("a"), needing("b")) | TAGGED, "safe"),
        (one_of(needing("a"), needing("b")), one_of(needing("a"), needing("b"), STRING), "safe"),
    ],
)
def test_a_one_of_is_safe_only_while_its_alternatives_stay_apart(old, new, level):
    assert worst(api(old, "body"), api(new, "body")) == level


@pytest.mark.parametrize(
    ("old", "new", "level"),
    [
        ({"schema": INTEGER}, {"schema": STRING}, "breaking"),
        (INTEGER, STRING, "breaking"),
        (content("text/plain", INTEGER), content("text/plain", STRING), "breaking"),
        ({"schema": STRING}, content(JSON), "breaking"),
        ({"schema": STRING, "required": True}, {"schema": STRING}, "breaking"),
        ({"schema": SIDES}, {"schema": STRING}, "breaking"),
        ({"schema": STRING}, None, "breaking"),
        ({"schema": STRING}, {"schema": STRING, "description": "Send it to me."}, "review"),
        ({"schema": STRING}, {"schema": SIDES, "required": True}, "safe"),
        (None, {"schema": STRING, "required": True}, "safe"),
        (STRING | {"description": "A tag."}, {"schema": STRING, "description": "A tag."}, None),
    ],
)
def test_a_reply_header_is_rated_as_a_field_is(old, new, level):
    def level_for(status):
        headers = ({"X-Total": header} if header else {} for header in (old, new))
        return worst(*(operation(responses={"200": {}, status: {"headers": each}}) for each in headers))

    assert level_for("200") == level_for("303") == level
    assert level_for("429") == ("review" if level == "breaking" else level)


@pytest.mark.parametrize(
    ("old", "new", "in_body", "in_reply"),
    [
        (content("*/*"), content(), "safe", "safe"),
        (content("application/*"), content("application/json; charset=utf-8"), "safe", "safe"),
        (content("text/*"), content("text/csv"), "safe", "safe"),
        (content(), content("*/*"), "safe", "review"),
        (content("*/*"), content("application/xml"), "breaking", "review"),
        (content("*/*", {"format": "binary"}), content(JSON, {"format": "binary"}), "breaking", "review"),
        (content("*/*"), content(JSON, INTEGER), "breaking", "breaking"),
        (content("text/*"), content(), "breaking", "breaking"),
    ],
)
def test_a_media_range_is_paired_with_what_it_covers(old, new, in_body, in_reply):
    assert worst(operation(requestBody=old), operation(requestBody=new)) == in_body
    assert worst(operation(responses={"200": old}), operation(responses={"200": new})) == in_reply


@pytest.mark.parametrize(
    ("old", "new", "level"),
    [
        ({"200": STRING}, {"2XX": STRING}, "safe"),
        ({"2xx": STRING}, {"200": STRING, "201": STRING}, "safe"),
        ({"200": STRING, "201": STRING}, {"2XX": STRING}, "safe"),
        ({"default": STRING}, {"200": STRING}, "safe"),
        ({"200": STRING}, {"2XX": INTEGER}, "breaking"),
        ({"200": STRING, "202": INTEGER}, {"2XX": STRING}, "breaking"),
        ({"200": STRING}, {"201": STRING}, "breaking"),
        ({"200": STRING, "404": STRING}, {"200": STRING, "4XX": INTEGER}, "review"),
    ],
)
def test_a_status_range_is_paired_with_what_it_covers(old, new, level):
    replies = ({status: content(JSON, schema) for status, schema in side.items()} for side in (old, new))
    assert worst(*(operation(responses=each) for each in replies)) == level


def test_a_shared_change_is_named_after_the_schema_that_holds_it():
    root = having(card={"allOf": [ref("Base"), having(pan=STRING)]}, loans={"items": ref("Base")})
    old = api(root, schemas={"Base": having(id={"type": "string"}, rate=STRING)})
    new = api(root, schemas={"Base": having(id=INTEGER)})
    found = changes(old, new)
    assert len(found) == 4
    assert {one.shared for one in found} == {
        "`Base.id` changed type from string to integer.",
        "`Base.rate` was removed.",
    }


def test_fields_that_share_one_node_as_yaml_aliases_do_stay_separate_changes():
    old, new = (api(ref("A"), schemas={"A": having(id=each, rate=each)}) for each in (STRING, INTEGER))
    assert len({change.shared for change in changes(old, new)}) == 2


def test_a_place_that_now_uses_another_schema_names_both():
    texts = {"Short": STRING | {"maxLength": 3}, "Long": STRING | {"maxLength": 9}}
    [change] = changes(*(api(having(name=ref(name)), schemas=texts) for name in texts))
    assert change.shared == "`Long` (was `Short`) changed its maxLength from 3 to 9."
