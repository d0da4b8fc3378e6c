"""Finding and erasing an identifier however it was grouped, and looking before erasing."""

import io
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router import File
from router.audit import Erasure, Event, retention, search_terms
from router.keyring.keys import Contents, KeySet
from tests.support.bank import PAY, operation, refused
from tests.support.provider import reply

IBAN, SPACED = "GB29NWBK60161331926819", "GB29 NWBK 6016 1331 9268 19"
WAITS = 'permit (principal, action in [Action::"discover", Action::"call"], resource);'
KEY = KeySet("root", Contents.first(bytes(32)), lambda: KEY)


class Keyboard(io.StringIO):
    def isatty(self):
        return True


def write(bank, value, user=None):
    return bank.router.audit.write(Event(kind="find", user=user), {"intent": value})


def found(bank, value):
    return [one.id for one in bank.records(value=value)]


@pytest.mark.parametrize(
    "spellings",
    [
        [IBAN, SPACED, SPACED.lower().replace(" ", "\u00a0")],
        [4111111111111100, "4111-1111-1111-1100", "4111.1111.1111.1100", "4111 111111 111100"],
        ["601613", "60-16-13", "60\u201316\u201313"],
        ["12340078900", "123.400.789-00"],
    ],
)
def test_each_spelling_finds_and_erases_all_the_others(bank, spellings):
    ids = [write(bank, text) for one in spellings for text in (one, f"Pay {one}, today.", f"x,{one},100.00")]

    for one in spellings:
        assert found(bank, one) == ids
    assert bank.router.audit.erase(value=spellings[1], reason="request 9").records == len(ids)
    assert bank.router.audit.verify().ok


def test_an_amount_or_a_longer_number_is_not_the_identifier(bank):
    padding = " ".join(f"w{number}" for number in range(300))
    for other in ("1234.56", "123456.78", "0.123456", "1234567", "12 34 567", "12:34:56"):
        write(bank, other)
        write(bank, f"{other} {padding}")
    whole = write(bank, "10000 GBP")

    assert found(bank, "123456") == found(bank, "100.00 GBP") == []
    assert found(bank, "10000GBP") == [whole]


@st.composite
def groupings(draw):
    identifier = draw(st.from_regex(r"[0-9][0-9ab]{5,20}|[01]{6,20}", fullmatch=True))
    separators = st.lists(st.sampled_from(["", "", "", " ", "-", ".", " / "]), min_size=21, max_size=21)
    return ["".join(a + b for a, b in zip(identifier, draw(separators), strict=False)) for _ in range(2)]


@given(groupings())
@pytest.mark.slow
def test_the_index_lists_every_value_that_matches(pair):
    asked, stored = pair
    phrase, indexed = search_terms.Phrase(asked), search_terms.of_values(KEY, stored)

    listed = any(one.terms & indexed and all(indexed & also for also in one.also) for one in phrase.lookups(KEY))

    assert listed or not phrase.is_in(stored)
    assert phrase.is_in(stored) or "." in asked + stored


@given(
    st.lists(st.text("\u0301\u0316\u0323\u0345\u0344\u0f73\uff9e", max_size=40), max_size=4), st.sampled_from("aカḋ ")
)
def test_long_runs_of_marks_keep_the_terms_that_stored_logs_have(runs, letter):
    text = letter + letter.join(runs)

    assert search_terms._folded(text) == unicodedata.normalize("NFKC", text).casefold()


def test_a_value_too_large_to_index_is_still_found_and_erased(bank, sql):
    large = write(bank, "a" + "\u0301" * 40_000 + "\u0316" * 40_000 + f" {SPACED}")

    assert found(bank, IBAN) == [large]
    assert sql("SELECT term FROM audit_terms") == [(search_terms.TOO_MANY,)]
    assert bank.router.audit.verify().ok
    assert bank.router.audit.erase(value=IBAN, reason="request 9").records == 1


def test_a_large_value_that_an_earlier_release_indexed_verifies_and_is_found(bank, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(search_terms, "MOST_INDEXED_BYTES", 10**9)
        large = write(bank, "a " * 40_000 + SPACED)
        bank.router.audit.seal()

    assert bank.router.audit.verify().ok
    assert found(bank, IBAN) == [large]


def test_a_file_that_waits_for_approval_is_erased_by_a_value_inside_it(bank):
    binary = {"content": {"text/csv": {"schema": {"type": "string", "format": "binary"}}}}
    bank.prod(WAITS, files={"/files": {"post": operation("upload", requestBody=binary)}})
    approvals = []
    for line in (SPACED, "another account"):
        with refused("approval_required") as stopped:
            bank.tools.call_api("files/upload", {"body": File(f"iban\n{line}\n".encode(), "text/csv")})
        approvals.append(stopped.value.approval_id)

    assert bank.router.audit.erase(value=IBAN, reason="request 9", actor="dpo") == Erasure(stored_calls=1)
    assert [bank.router.approvals.show(one, actor="dpo").request is None for one in approvals] == [True, False]


@pytest.mark.parametrize("which", [{"value": IBAN}, {"user": "ann"}])
def test_a_dry_run_counts_what_the_erasure_then_removes(bank, monkeypatch, which):
    monkeypatch.setattr(retention, "_BATCH", 2)
    bank.add("payments", PAY).answers(reply({"payee": SPACED}))
    for number, user in enumerate(["ann", "ann", "ann", "bob"]):
        body = {"iban": SPACED if number else "none"}
        bank.toolbox(user=user).call_api("payments/pay", {"body": body}, idempotency_key=str(number))
    audit = bank.router.audit
    audit.holds.add(user="bob", reason="case 4")
    before = bank.records()

    planned = audit.erase(**which, dry_run=True)

    assert (planned.stored_calls, bank.records()) == (3, before)
    assert audit.erase(**which, reason="request 9") == planned
    assert audit.erase(**which, dry_run=True) == Erasure(held=planned.held)
    with refused("denied", "case 4"):
        audit.erase(user="bob", dry_run=True)
    with refused("invalid_arguments", "reason"):
        audit.erase(**which)


def test_a_reason_may_not_repeat_the_value_in_another_grouping(bank):
    with refused("invalid_arguments", "repeats"):
        bank.router.audit.erase(value=IBAN, reason=f"about {SPACED}")


@pytest.mark.parametrize(
    ("flags", "typed", "status", "left"),
    [([], "n\n", 1, 1), ([], "\n", 1, 1), ([], "y\n", 0, 0), (["--yes"], "", 0, 0), (["--dry-run"], "", 0, 1)],
)
def test_the_command_asks_on_a_terminal(bank, cli, monkeypatch, flags, typed, status, left):
    write(bank, "100 GBP")
    monkeypatch.setattr(sys, "stdin", Keyboard(typed))
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda _: True, raising=False)

    ended, output, asked = cli("audit", "erase", "--value", "GBP", "--reason", "request 9", *flags)

    assert (ended, len(found(bank, "GBP"))) == (status, left)
    assert ("cannot be undone" in asked) == bool(typed)
    assert "of 1 records" in output + asked
