"""No record stops the sealer, and the sealer keeps no call waiting."""

import random

import pytest
from sqlalchemy import text

from router.audit import Event, rows, search_terms

NAMED = ("user", "agent", "run_id", "trace_id", "operation", "api", "outcome")


def long_name(seed):
    """Random, so that PostgreSQL cannot compress it to fit an index."""
    return "".join(map(chr, random.Random(seed).choices(range(0x4E00, 0x9FFF), k=1000)))


@pytest.mark.parametrize("by_earlier_release", [False, True])
def test_names_too_long_for_an_index_are_sealed_found_and_erased(bank, monkeypatch, by_earlier_release):
    audit, names = bank.router.audit, {field: long_name(field) for field in NAMED}
    with monkeypatch.context() as earlier:
        if by_earlier_release:
            earlier.setattr(rows, "indexable", lambda value: value)
        record = audit.write(Event(kind="find", **names), {"intent": "x"})
    audit.write(Event(kind="find", user=names["user"][:-1] + "x"), {"intent": "x"})

    for _ in ("before sealing", "after"):
        for field, name in names.items():
            assert [(one.id, getattr(one, field)) for one in audit.records(**{field: name})] == [(record, name)]
        audit.seal()

    assert (audit.verify().ok, audit.verify().unsealed) == (True, 0)
    assert audit.erase(user=names["user"], reason="request 9").records == 1


@pytest.mark.parametrize("meanwhile", ["erase", "seal"])
def test_others_write_while_the_sealer_reads_values(bank, sql, monkeypatch, meanwhile):
    audit, other, of_values = bank.router.audit, bank.open().audit, search_terms.of_values

    def interrupted(*arguments):
        monkeypatch.setattr(search_terms, "of_values", of_values)
        if meanwhile == "erase":
            other.erase(user="ann", reason="request 9")
        else:
            other.seal()
        return of_values(*arguments)

    monkeypatch.setattr(search_terms, "of_values", interrupted)
    audit.write(Event(kind="find", user="ann"), {"intent": "two words"})
    audit.seal()
    audit.seal()

    assert sql.scalar(text("SELECT count(*) FROM audit_terms")) == (0 if meanwhile == "erase" else 2)
    assert (audit.verify().ok, audit.verify().unsealed) == (True, 0)


def test_verify_reports_a_sealer_that_is_behind(bank, cli):
    audit = bank.router.audit
    audit.close()
    bank.clock.advance(days=-20 * 365)
    written = bank.clock.now()
    audit.write(Event(kind="find"))
    assert not audit.verify().behind
    bank.clock.advance(minutes=6)

    found = audit.verify()

    assert (found.ok, found.behind, found.unsealed_since) == (True, True, written)
    status, output, _ = cli("audit", "verify")
    assert (status, "sealer is behind" in output) == (0, True)
    assert cli("audit", "verify", "--fail-if-behind")[0] == 1
    audit.checkpoint()
    assert cli("audit", "verify", "--fail-if-behind")[0] == 0
