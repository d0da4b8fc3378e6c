"""Notes in force reach `find`, in every process."""

import pytest

from tests.support.bank import PAY, QUOTE


def found(bank, intent):
    return [one.operation.id for one in bank.tools.find(intent).candidates]


@pytest.mark.parametrize("kind", ["gloss", "example"])
def test_a_note_changes_find_until_it_is_rejected(bank, kind):
    bank.add("bank", QUOTE | PAY)
    assert found(bank, "zorble the frobnitz") == []

    [note] = bank.open().notes.add("bank/pay", **{kind: "Zorbles a frobnitz"}).notes

    assert found(bank, "zorble the frobnitz") == ["bank/pay"]
    bank.router.notes.reject(note.id)
    assert found(bank, "zorble the frobnitz") == []
