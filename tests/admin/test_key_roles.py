"""A key's access to the server, and its caller roles, are told apart."""

import re

import pytest


@pytest.mark.parametrize("flag", ["--access", "--role"])
def test_both_kinds_of_role_are_shown(cli, flag):
    assert "no rule for a `Role` applies" in cli("keys", "create", "plain", flag, "agent")[2]
    assert "policy reads: payer" in cli("keys", "create", "treasury", flag, "agent", "--caller-role", "payer")[2]

    listed = cli("keys", "list")[1]

    assert re.search(r"ACCESS +CALLER ROLES.*\n.*plain +agent +- .*\n.*treasury +agent +payer ", listed)


def test_a_caller_role_given_as_access_is_pointed_to_its_flag(bank, cli):
    status, _, errors = cli("keys", "create", "treasury", "--role", "payer")

    assert status == 1 and "--access agent --caller-role payer" in errors
    assert not bank.router.keys.list()
