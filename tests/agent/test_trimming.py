"""Data made short enough for a model."""

import random
from decimal import Decimal

from router.agent.definitions import error_text
from router.exact import exactjson
from router.exact.trimming import trimmed
from router.model.errors import UpstreamFailed

AMOUNT = Decimal("12345678901234567.10")


def some_text(chance):
    return "".join(chance.choices('ab "\\\n\x00…é😀', k=chance.choice([0, 1, 1, 5, 30, 400])))


def some_data(chance, depth):
    kind, count = chance.randrange(6 if depth else 4), chance.choice([0, 1, 2, 3, 30 // max(depth, 1) ** 2])
    if kind == 4:
        return [some_data(chance, depth - 1) for _ in range(count)]
    if kind == 5:
        return {some_text(chance): some_data(chance, depth - 1) for _ in range(count)}
    return some_text(chance) if kind == 0 else chance.choice([None, True, 7, AMOUNT, b"\xff" * 90, [], {}])


def numbers(data):
    if isinstance(data, dict | list):
        return {number for item in (data.values() if isinstance(data, dict) else data) for number in numbers(item)}
    return {str(data)} if type(data) in (int, Decimal) else set()


def test_any_data_becomes_json_within_its_budget_and_is_untouched_if_it_fits():
    chance = random.Random(4)
    for _ in range(400):
        data = chance.choice([lambda items: items, lambda items: dict(zip("abc…", items, strict=True))])(
            [some_data(chance, 4) for _ in range(4)]
        )
        size = len(exactjson.text(data))
        assert trimmed(data, size) is data
        for budget in (size - 1, chance.randint(3, size - 1), min(size - 1, 300)):
            text = exactjson.text(trimmed(data, budget))
            assert len(text) <= budget
            assert "…" in text
            assert numbers(exactjson.loads(text)) <= {"7", str(AMOUNT)}


def test_each_gap_says_what_is_missing_and_where():
    wide = {f"k{n}": n for n in range(900)}
    data = {"a b": {"text": "x" * 9000}, "pdf": b"x" * 9000, "wide": wide, "total": AMOUNT}

    shown = trimmed(data, 1000)

    start, _, note = shown["a b"]["text"].partition("…")
    assert note == f' {9000 - len(start):,} more characters left out at "a b".text'
    assert shown["pdf"] == "… 9,000 bytes left out at pdf"
    assert shown["wide"]["…"] == f"… {901 - len(shown['wide'])} more keys left out at wide"
    assert shown["total"] == AMOUNT


def test_deep_data_is_cut_off():
    data = []
    for _ in range(5000):
        data = [data]

    assert "left out at [0][0]" in exactjson.text(trimmed(data, 6000))


def test_an_error_keeps_its_words_and_trims_the_body():
    error = UpstreamFailed("It failed.", body={"errors": ["wrong"] * 9000}, status=400)

    told = exactjson.loads(error_text(error))

    assert (told["message"], told["hint"], told["status"]) == (error.message, error.hint, 400)
    assert "more items left out at body.errors[" in told["body"]["errors"][-1]
    assert len(error_text(error)) < 2300
