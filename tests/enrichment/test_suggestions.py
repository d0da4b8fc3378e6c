"""Example intents drawn from finds that led to a successful call."""

import pytest

from router.audit import Event
from tests.support.bank import PAY, QUOTE, refused
from tests.support.provider import reply


@pytest.fixture(autouse=True)
def provider(bank):
    return bank.add("bank", QUOTE | PAY)


def use(bank, intent, **caller):
    tools = bank.toolbox(**caller)
    tools.find(intent)
    tools.call_api("bank/quote", {"symbol": "A"})


def offered(bank):
    return [one.text for one in bank.router.notes.suggest()]


def stored(bank):
    return b"".join(file.read_bytes() for file in bank.home.glob("router.db*"))


def test_a_suggestion_is_counted_audited_and_stored_only_when_accepted(bank):
    use(bank, "latest price for AAPL, guv")
    use(bank, "Latest price for MSFT, guv", user="u2")

    [one] = bank.router.notes.suggest(actor="ann")

    assert (one.operation, one.text, one.uses) == ("bank/quote", "latest price for <ticker>, guv", 2)
    assert [(r.actor, len(r.details["records"])) for r in bank.records(kind="reveal")] == [("ann", 2)]
    assert b", guv" not in stored(bank)
    [note] = bank.router.notes.accept(one.id).notes
    assert (note.origin, note.kind, note.text, offered(bank)) == ("usage", "example", one.text, [])


@pytest.mark.parametrize(
    "value",
    ["GB29NWBK60161331926819", "GB29 NWBK 6016 1331 9268 19", "4111 1111 1111 1111", "jo@bank.example", "acct#c42"],
)
def test_values_are_masked(bank, value):
    use(bank, f"latest price ({value}).")

    [text] = offered(bank)

    assert text.startswith("latest price (<")
    assert [part for part in value.split() if part in text] == []


def test_rewording_or_dismissing_keeps_none_of_the_words(bank, cli):
    use(bank, "latest price for Mrs Okonkwo")
    use(bank, "price for Mr Okonkwo")
    first, second = bank.router.notes.suggest()
    assert first.id in cli("notes", "suggest")[1]

    assert cli("notes", "accept", first.id, "--text", "price for a client")[0] == 0
    assert cli("notes", "reject", second.id)[0] == 0

    assert [note.text for note in bank.router.notes.list(state="accepted")] == ["price for a client"]
    assert (offered(bank), b"Okonkwo" in stored(bank)) == ([], False)


def test_only_the_same_callers_prompt_and_successful_call_counts(bank, provider):
    bank.toolbox(user="other").find("latest price, by another")
    bank.tools.find("latest price, long ago")
    bank.clock.advance(hours=1)
    bank.tools.call_api("bank/quote", {"symbol": "A"})
    provider.answers(reply(status=404))
    with refused("upstream_failed"):
        use(bank, "latest price, in vain")

    assert offered(bank) == []


def test_of_several_needs_the_one_that_fits_is_offered(bank):
    use(bank, ["make a payment", "latest price of a share"])

    assert offered(bank) == ["latest price of a share"]


def test_outside_dev_a_reveal_names_its_reader(bank):
    bank.home = bank.folder / "prod"
    bank.restart()
    bank.write("prod/router.toml", 'environment = "prod"')
    record = bank.router.audit.write(Event(kind="find"), {"intent": "mine"})
    with refused("denied", "actor"):
        bank.router.audit.reveal([record], reason="complaint")

    assert bank.router.audit.reveal([record, "none"], reason="complaint", actor="ann") == {record: {"intent": "mine"}}
    assert [(one.actor, one.details["reason"]) for one in bank.records(kind="reveal")] == [("ann", "complaint")]
