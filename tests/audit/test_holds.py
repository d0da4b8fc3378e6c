import pytest

from tests.support.bank import refused


@pytest.mark.parametrize("edit", ["DELETE FROM audit_holds", "UPDATE audit_holds SET user_id = 'other'"])
def test_a_hold_outlasts_an_edit_of_its_table(bank, sql, edit):
    audit = bank.router.audit
    hold = audit.holds.add(user="u17", reason="case 7")
    sql(edit)

    with refused("denied", "case 7"):
        audit.erase(user="u17", reason="asked")
    assert audit.holds.list() == [hold]
    audit.holds.release(hold.id, reason="closed")
    assert audit.holds.list() == []
