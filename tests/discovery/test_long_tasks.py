"""A task with a document pasted into it."""

import pytest

from tests.support.bank import PAY, QUOTE, operation, refused

NEWS = {"/news": {"get": operation("news", summary="Company news headlines")}}
ZOO = {"/penguins": {"get": operation("penguins", summary="Penguin feeding schedule and enclosure report")}}
LINES = [f"Section {n}. The penguin feeding schedule for enclosure {n} appears in the report." for n in range(220)]
DOCUMENT = "\n".join(LINES)
REQUEST = "Get the latest stock price of the company."


@pytest.fixture
def tools(bank):
    bank.add("a", QUOTE | NEWS | PAY | ZOO)
    return bank.tools


@pytest.mark.parametrize(
    "task",
    [
        f"{REQUEST}\n\n{DOCUMENT}",
        f"{DOCUMENT}\r\n\r\n{REQUEST}\r\nThanks,\r\nAccounts",
        f"{REQUEST} {' '.join(LINES)}",
        f"```\nCan you see the penguin feeding schedule?\n{DOCUMENT}\n```\n{REQUEST}",
        "\n".join([*LINES[:100], "What is the latest stock price?", *LINES[100:]]),
    ],
    ids=["before", "after", "on one line", "fenced", "in the middle"],
)
def test_the_request_is_searched_and_not_the_document(tools, task):
    assert len(task) > 17_000
    assert "a/quote" in [one.operation.id for one in tools.find(task, limit=2).candidates]


def test_requests_at_both_ends_are_served(tools):
    found = tools.find(f"{REQUEST}\n{DOCUMENT}\nThen make a payment to them.", limit=2).candidates

    assert {one.operation.id for one in found} == {"a/quote", "a/pay"}


def test_a_listed_need_may_be_long_and_is_named_as_it_was_given(tools):
    needs = [f"{REQUEST} {' '.join(LINES)}", "company news"]

    found = tools.find(needs, limit=2).candidates

    assert {one.need: one.operation.id for one in found} == {needs[0]: "a/quote", needs[1]: "a/news"}


@pytest.mark.parametrize("task", ["penguin " * 3000, DOCUMENT, f"```{DOCUMENT}```"], ids=["run on", "bare", "fenced"])
def test_a_document_without_a_request_is_searched_by_its_ends(tools, task):
    assert tools.find(task).candidates[0].operation.id == "a/penguins"


def test_a_long_text_without_words_finds_nothing(tools):
    assert not tools.find("- " * 5000).candidates


def test_far_larger_text_is_refused(tools):
    with refused("invalid_arguments", "at most 100,000 characters"):
        tools.find(DOCUMENT * 6)
