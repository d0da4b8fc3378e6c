"""What providers' headers say of rate limits, deprecation and sunset."""

import random
from datetime import UTC, datetime

import pytest

from router.controls.announcements import Announcement, read_announcement
from router.gateway.replies import lifecycle_notes

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
EPOCH = int(NOW.timestamp())


@pytest.mark.parametrize(
    ("text", "wait_s"),
    [
        ("30", 30),
        ("0", 0),
        ("Sun, 01 Mar 2026 12:00:30 GMT", 30),
        ("Sunday, 01-Mar-26 12:00:30 GMT", 30),
        ("Sun Mar  1 12:00:30 2026", 30),
        ("Sun, 01 Mar 2026 11:00:00 GMT", 0),
        ("9" * 25, 86_400),
    ],
)
def test_retry_after_counts_only_on_a_refusal(text, wait_s):
    assert read_announcement({"retry-after": text}, NOW, reset=None, refused=True) == Announcement(retry_after_s=wait_s)
    assert read_announcement({"retry-after": text}, NOW, reset=None, refused=False) is None


@pytest.mark.parametrize(
    "headers",
    [
        {"ratelimit": '"a,b;r=0";r=5;t=30', "ratelimit-policy": '"a,b;r=0";q=100;w=60'},
        {"ratelimit": '"day";r=900;t=7000, "min";r=5;t=30', "ratelimit-policy": '"min";q=100;w=60, "day";q=1000'},
        {"ratelimit": "a;r=5;t=30, b;r=2", "ratelimit-policy": 'a;q=100, b;q=3;qu="concurrent-requests"'},
        {"ratelimit": "limit=100, remaining=5, reset=30"},
        {"ratelimit-limit": "100, 100;w=60", "ratelimit-remaining": "5", "ratelimit-reset": "30"},
        {"x-ratelimit-limit": "100", "x-ratelimit-remaining": "5", "x-ratelimit-reset": str(EPOCH + 30)},
        {"x-rate-limit-limit": "100", "x-rate-limit-remaining": "5", "x-rate-limit-reset": f"{EPOCH + 30}000"},
        {"x-ratelimit-limit": "100", "x-ratelimit-remaining": "5.0", "x-ratelimit-reset": "2026-03-01T12:00:30Z"},
        {
            "x-ratelimit-remaining-second": "9",
            "x-ratelimit-remaining-day": "5",
            "x-ratelimit-limit-day": "100",
            "x-ratelimit-reset-day": "30",
        },
    ],
)
def test_each_family_gives_its_tightest_limit(headers):
    assert read_announcement(headers, NOW, reset=None, refused=False) == Announcement(
        remaining=5, quota=100, reset_s=30
    )


@pytest.mark.parametrize(
    ("unit", "text", "reset_s"),
    [
        ("seconds", str(EPOCH), 86_400),
        ("milliseconds", "1500", 1.5),
        ("epoch", "30", 0),
        ("epoch_milliseconds", f"{EPOCH + 2}000", 2),
        ("date", "Sun, 01 Mar 2026 12:00:30 GMT", 30),
        (None, "soon", None),
    ],
)
def test_the_manifest_gives_the_unit_of_a_reset(unit, text, reset_s):
    headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": text}
    assert read_announcement(headers, NOW, reset=unit, refused=False) == Announcement(remaining=0, reset_s=reset_s)


def test_of_two_spent_limits_the_longer_wait_counts():
    headers = {"x-ratelimit-remaining-second": "0", "x-ratelimit-remaining-minute": "0"}
    assert read_announcement(headers, NOW, reset=None, refused=True).reset_s == 60


@pytest.mark.parametrize("text", ["", "-1", "nan", "inf", "1e3", "٣", "soon", ";r=", '"'])
def test_malformed_fields_say_nothing(text):
    headers = dict.fromkeys(["retry-after", "ratelimit", "x-ratelimit-remaining"], text)
    assert read_announcement(headers, NOW, reset=None, refused=True) is None


@pytest.mark.parametrize(
    ("name", "text", "note"),
    [
        ("deprecation", "@1688169599", "The provider deprecated this operation on 2023-06-30."),
        ("deprecation", "Fri, 01 Jan 2027 00:00:00 GMT", "The provider will deprecate this operation on 2027-01-01."),
        ("deprecation", "true", "The provider has deprecated this operation."),
        ("deprecation", "@" + "9" * 15, "The provider has deprecated this operation."),
        ("deprecation", "false", None),
        ("sunset", "Fri, 01 Jan 2027 00:00:00 GMT", "This operation's sunset is on 2027-01-01."),
        ("sunset", "2020-01-01", "This operation's sunset was on 2020-01-01."),
        ("sunset", "pay me", "The provider has announced this operation's sunset, with no readable date."),
    ],
)
def test_deprecation_and_sunset_are_put_in_our_own_words(name, text, note):
    assert lifecycle_notes({name: text}, NOW) == ([note] if note else [])


def test_no_header_raises_or_gives_an_absurd_value():
    chance, understood = random.Random(4), 0
    names = ["retry-after", "ratelimit", "ratelimit-policy", "deprecation", "sunset"]
    names += [f"x-ratelimit-{part}{window}" for part in ("limit", "remaining", "reset") for window in ("", "-day")]
    pieces = [*'05,;="\\@-+.: \x00é²', "9" * 20, "9" * 5000, ";r=", ";t=", ";q=", "remaining=", "reset=", " GMT"]
    pieces += ["Sun, 01 Mar ", "31 Dec 9999 23:59:59 ", "2026 ", "12:00:30", "-2359", "0001-01-01T00:00+23:00"]
    for _ in range(3000):
        headers = {name: "".join(chance.choices(pieces, k=chance.randint(1, 4))) for name in chance.sample(names, 6)}
        unit = chance.choice([None, "seconds", "milliseconds", "epoch", "epoch_milliseconds", "date"])
        assert all(len(note) < 100 for note in lifecycle_notes(headers, NOW))
        if said := read_announcement(headers, NOW, reset=unit, refused=True):
            understood += 1
            assert all(0 <= (wait_s or 0) <= 86_400 for wait_s in (said.retry_after_s, said.reset_s))
            assert all(0 <= (count or 0) < 2**63 for count in (said.remaining, said.quota))
    assert understood > 50
