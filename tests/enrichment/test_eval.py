"""Scoring a bank's own labelled intents."""

import json

import pytest

from tests.support.bank import PAY, QUOTE, refused

LINES = [
    {"intent": "latest price", "relevant": [[{"api": "bank", "method": "get", "path": "/quote"}]]},
    {"id": "half", "intent": "make a payment", "relevant": [["bank/pay"], "bank/quote"]},
    {"intent": "zorble the frobnitz", "relevant": []},
]
TEXT = "\n".join(map(json.dumps, LINES))


@pytest.fixture(autouse=True)
def catalog(bank):
    bank.add("bank", QUOTE | PAY)


def test_scores_and_misses(bank):
    scores = bank.router.evaluate(bank.write("q.jsonl", TEXT), limit=1)

    assert (scores.served, scores.unserved, scores.recall, scores.complete) == (2, 1, 0.75, 0.5)
    assert (scores.doubted_served, scores.doubted_unserved) == (0, 1)
    assert [(one.line, one.id, one.missing, one.found) for one in scores.misses] == [
        (2, "half", (("bank/quote",),), ("bank/pay",))
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_from_other_tools_read_like_clean_ones(bank, encoding):
    untidy = bank.write("untidy.jsonl", f"{TEXT}\n \n\n".replace("\n", "\r\n").encode(encoding))

    assert bank.router.evaluate(untidy) == bank.router.evaluate(bank.write("q.jsonl", TEXT))


@pytest.mark.parametrize(
    ("line", "mention"),
    [
        ("{oops", "not JSON"),
        ("[]", "not a JSON object"),
        ('{"relevant": []}', "`intent`"),
        ('{"intent": "x"}', "`relevant`"),
        ('{"intent": "x", "relevant": [[]]}', "`relevant`"),
        ('{"intent": "x", "relevant": [[7]]}', "a label must"),
        ('{"intent": "x", "relevant": ["bank/quot"]}', "Did you mean 'bank/quote'"),
        ('{"intent": "x", "relevant": ["banc/quote"]}', "Did you mean 'bank'"),
        ('{"intent": "x", "relevant": [{"api": "bank", "method": "PUT", "path": "/x"}]}', "'PUT /x'"),
        (json.dumps({"intent": "x" * 101_000, "relevant": []}), "characters"),
    ],
    ids=range(10),
)
def test_a_bad_line_is_named(bank, line, mention):
    with refused("invalid_arguments", "line 5", mention):
        bank.router.evaluate(bank.write("q.jsonl", f"{TEXT}\n\n{line}"))


def test_a_file_that_gives_nothing_is_refused(bank):
    for file in (bank.folder, bank.folder / "absent", bank.write("empty", "\n"), bank.write("latin", b'{"\xe9"}')):
        with refused("invalid_arguments", str(file)):
            bank.router.evaluate(file)


def test_the_floor_sets_the_exit_status(bank, cli):
    file = bank.write("q.jsonl", TEXT)

    status, out, _ = cli("eval", file, "--limit", 1, "--floor", 0.75)
    assert (status, "missed: bank/quote" in out) == (0, True)
    status, out, err = cli("eval", file, "--limit", 1, "--floor", 0.8, "--json")
    assert (status, json.loads(out)["recall"], "below the floor" in err) == (1, 0.75, True)


@pytest.mark.parametrize("agent", ["eval", "advisor"])
def test_its_searches_are_audited_and_are_no_unserved_requests(bank, cli, agent):
    cli("eval", bank.write("q.jsonl", TEXT), "--agent", agent)
    bank.toolbox(agent).find("zorble the frobnitz")

    assert [record.details.get("evaluation") for record in bank.records(kind="find")] == [True, True, True, None]
    assert [(one.agent, one.count) for one in bank.router.inventory.estate().unserved] == [(agent, 1)]
