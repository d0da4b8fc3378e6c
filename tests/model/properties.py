"""Seeded random input for our parsers and evaluators. It is a program, so that its time and memory can be capped."""

import random
import resource
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from xml.etree import ElementTree

import jmespath
import jsonschema

from router.audit.search_terms import Phrase
from router.config import cron, templates
from router.discovery.intent import clauses
from router.exact import exactjson, paths, trimming, typed
from router.model import units
from router.model.errors import InvalidArguments, InvalidSpec
from router.openapi import Spec, build_request, decode_reply, parse_document

CPU_SECONDS, MEMORY_BYTES, ROUNDS = 30, 1 << 30, 200
NOW = datetime(2031, 3, 4, tzinfo=UTC)


def data(chance, depth=3):
    kind = chance.randrange(4) if depth else 0
    if kind == 1:
        return [data(chance, depth - 1) for _ in range(chance.randrange(4))]
    if kind == 2:
        return {name: data(chance, depth - 1) for name in chance.sample("abc", chance.randrange(4))}
    return chance.choice([None, True, 2, -7, 10**30, "", "a", "ab", '[\\"{', "é\u0301"])


def depth_of(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


def jumble(chance, pieces):
    return "".join(chance.choice(pieces) * chance.choice([1, 1, 1, 2, 300]) for _ in range(chance.randrange(8)))


def expression(chance, depth=3):
    if not depth:
        return chance.choice(["@", "a", "b", "[0]", "[]", "*", "[::-1]", "`2`", "'a'"])
    forms = ["{} | {}", "[{}, {}]", "({})[?{}]", "({}) == ({})", "({}) || ({})", "map(&{}, {})", "contains({}, {})"]
    forms += ["join({}, {})", "sort_by({}, &{})", "sum({}) > length({})", "{{a: {}, b: {}}}", "({})[] | {}"]
    return chance.choice(forms).format(expression(chance, depth - 1), expression(chance, chance.randrange(depth)))


def jmespath_agrees_with_the_library(chance):
    text, value = expression(chance), data(chance)
    try:
        expected = jmespath.search(text, value)
    except (ValueError, TypeError):
        expected = ValueError
    try:
        found = paths.search(text, value)
    except ValueError:
        found = ValueError
    assert found == expected, (text, value)


def jmespath_gives_json_or_a_value_error(chance):
    stages = ["[@,@]|", "[]|", "to_string(@)|", "{a:@,b:@}|", "join('',[@,@])|", "[*].[@,@]|", "[@==@,@]|", "[", "&"]
    text = "".join(chance.choice(stages) * chance.choice([1, 2, 30]) for _ in range(chance.randrange(4))) + "@"
    try:
        found = paths.search(text, data(chance))
    except ValueError:
        return
    assert len(exactjson.dumps(found)) < 5_000_000, text


def schema(chance, depth=3):
    if not depth:
        rules = [{"type": "string"}, {"type": "integer"}, {"type": "null"}, {"uniqueItems": True}, {"required": ["a"]}]
        return chance.choice([*rules, {"pattern": "^(?!ab)a"}, {"maxItems": 1}, {"enum": [2, "a"]}])
    one, other = schema(chance, depth - 1), schema(chance, chance.randrange(depth))
    itself = {"$ref": "#/components/schemas/Node"}
    forms = [{"anyOf": [one, other]}, {"allOf": [one, other]}, {"items": one}, {"not": schema(chance, 0)}]
    return chance.choice([*forms, {"properties": {"a": one, "b": itself}}, {"anyOf": [{"items": itself}, one]}])


def validation_agrees_with_another_validator(chance):
    components, value = {"schemas": {"Node": schema(chance)}}, [data(chance)]
    body = {"items": {"$ref": "#/components/schemas/Node"}}
    post = {"requestBody": {"content": {"application/json": {"schema": body}}}}
    spec = Spec({"openapi": "3.1.0", "paths": {"/a": {"post": post}}, "components": components})
    try:
        accepted = bool(build_request(spec.operations()[0], {"body": value}))
    except InvalidArguments:
        accepted = False
    assert accepted == jsonschema.Draft202012Validator(body | {"components": components}).is_valid(value), components


def json_keeps_its_values_and_knows_its_depth(chance):
    value, levels = [data(chance, 5), Decimal("1.10"), Decimal(3), b"\xff", NOW], chance.randrange(1, 6)
    written = exactjson.dumps(value)
    assert typed.restored(exactjson.loads(written), list(typed.marks(value))) == value
    assert exactjson.is_deeper_than(levels, written) == (depth_of(value) > levels), written


def trimmed_data_fits_its_budget(chance):
    budget = chance.randrange(3, 300)
    assert len(exactjson.text(trimming.trimmed(data(chance, 6), budget))) <= budget


def a_reply_is_storable_or_a_value_error(chance):
    body = jumble(chance, ["[", "]", '{"a":', "}", "9", "1e", '"', "\\ud800", "+2D0-", "\xff", "-"]).encode("latin-1")
    kind = chance.choice(["application/json", "text/plain", "*/*"])
    charset = chance.choice(["utf-8", "utf-7", "utf-16", "unicode_escape", "punycode", "hex", "none"])
    try:
        decoded = decode_reply(f"{kind}; charset={charset}", body)
    except ValueError:
        return
    assert exactjson.storable(decoded) is decoded, body


def a_document_is_read_or_refused(chance):
    pieces = [
        "a: ",
        "- ",
        "\n",
        " ",
        "[",
        "]",
        "{",
        "}",
        "&x ",
        "*x ",
        "<<: ",
        "!!int ",
        "9",
        "1e",
        '"',
        "\\ud800",
        "? ",
    ]
    with suppress(InvalidSpec):
        exactjson.dumps(parse_document(jumble(chance, pieces).encode(), "spec"))


def units_read_back_what_they_write(chance):
    text = jumble(chance, ["1", "0", ".5", " ", "USD", "£", "/", " per ", "day", "s", "٣", ","])
    for unit in (units.Duration, units.Rate, units.Money, units.Budget):
        try:
            value = unit.parse(text)
        except ValueError:
            continue
        assert unit.parse(str(value)) == value, text


def a_checked_template_renders(chance):
    template = jumble(chance, ["{", "}", "{a}", "{today-9999d}", "{now|unix}", "{a|", "upper", "http", " ", "a"])
    try:
        names = list(templates.placeholders(template))
    except ValueError:
        return
    assert isinstance(templates.render(template, dict.fromkeys(names, "x"), NOW), str | int)


def cron_field(chance, lowest, highest):
    """A field's text, and the values that it stands for."""
    first, step = chance.randint(lowest, highest), chance.randint(1, 5)
    last = chance.randint(first, highest)
    return chance.choice(
        [
            ("*", range(lowest, highest + 1)),
            (f"{first},{last}", (first, last)),
            (f"{first}-{last}", range(first, last + 1)),
            (f"*/{step}", range(lowest, highest + 1, step)),
        ]
    )


def cron_fires_when_a_walk_through_the_calendar_does(chance):
    fields = [cron_field(chance, *limits) for limits in ((0, 59), (0, 23), (1, 28), (1, 12), (0, 7))]
    texts, (minutes, hours, days, months, weekdays) = zip(*fields, strict=True)
    combine = all if texts[2].startswith("*") or texts[4].startswith("*") else any
    day = NOW
    while not (
        day.month in months and combine([day.day in days, day.isoweekday() % 7 in {one % 7 for one in weekdays}])
    ):
        day += timedelta(days=1)
    found = cron.next_after(cron.check(" ".join(texts)), NOW - timedelta(seconds=1))
    assert found == day.replace(hour=min(hours), minute=min(minutes)), texts


def a_checked_cron_expression_fires_again(chance):
    fields = ["*"] * 5
    pieces = ["*", "1", "31", "0", "-", "/", ",", "feb", "sun", "last", "٣", "²"]
    fields[chance.randrange(5)] = "".join(chance.choices(pieces, k=chance.randint(1, 4))) * chance.choice([1, 1, 300])
    try:
        checked = cron.check(" ".join(fields))
    except ValueError:
        return
    assert cron.next_after(checked, NOW) > NOW, fields


def an_xml_body_is_refused_or_keeps_its_text(chance):
    pieces = ["a", "a", "<", "&amp;", "]]>", '"', " ", "\n", "é", "<!--", "</note>"]
    texts = {"id": jumble(chance, pieces), "note": jumble(chance, [*pieces, "\x00"])}
    name = chance.choice(["more", "more", "é", "a b", "a><b", "1"])
    payment = {"xml": {"name": "payment"}, "properties": {"id": {"xml": {"attribute": True}}}}
    post = {"requestBody": {"content": {"application/xml": {"schema": payment}}}}
    (operation,) = Spec({"openapi": "3.1.0", "paths": {"/a": {"post": post}}}).operations()
    try:
        request = build_request(operation, {"body": texts | {name: data(chance)}})
    except InvalidArguments:
        return
    root = ElementTree.fromstring(request.body)
    assert {"id": root.get("id"), "note": root.findtext("note")} == texts, texts


def a_stored_value_is_found_by_itself(chance):
    pieces = ["a", "GB29", "1", "0", ".", ",", " ", "-", "\u0301", "\u0316", "\ufdfa", "ß", "\u200b"]
    value = "a" + jumble(chance, pieces)
    assert Phrase(value).is_in({"body": [jumble(chance, pieces) * 20, value]}), value


def an_intent_has_a_bounded_number_of_clauses(chance):
    pieces = ["pay", "rates", "news", " ", " and ", " then ", ",", ", and ", ". ", ";", '"', "(", ")", "1", "\n", "é"]
    text = "".join(jumble(chance, pieces) + f" and word{chr(97 + number)} " for number in range(chance.randrange(20)))
    found = clauses(text[:4000])
    assert len(found) in (0, *range(2, 13)) and all(found), text


PROPERTIES = (
    jmespath_agrees_with_the_library,
    jmespath_gives_json_or_a_value_error,
    validation_agrees_with_another_validator,
    json_keeps_its_values_and_knows_its_depth,
    trimmed_data_fits_its_budget,
    a_reply_is_storable_or_a_value_error,
    a_document_is_read_or_refused,
    units_read_back_what_they_write,
    a_checked_template_renders,
    cron_fires_when_a_walk_through_the_calendar_does,
    a_checked_cron_expression_fires_again,
    an_xml_body_is_refused_or_keeps_its_text,
    a_stored_value_is_found_by_itself,
    an_intent_has_a_bounded_number_of_clauses,
)

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    for check in PROPERTIES:
        for seed in range(ROUNDS):
            print(check.__name__, seed, flush=True)
            check(random.Random(seed))
