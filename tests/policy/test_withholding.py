"""Only rules that name `reveal` withhold a personal class."""

import pytest

from router import Caller
from router.facade.router import services_of
from router.model.personal import PERSONAL_CLASSES
from router.policy import CallerAccess
from tests.support.bank import EVERYONE, EXAMPLES, QUOTE, refused

CARDS = (EXAMPLES / "withhold-cards.cedar").read_text()
REVEAL = '(principal, action == Action::"reveal", resource)'
OVERFLOWS = "9223372036854775807 + 1 > 0"


def load(bank, rules):
    bank.router.policy.load(bank.write("rules.cedar", f"{EVERYONE}\n{rules}"))


def withheld(bank, *roles):
    revision = services_of(bank.router).catalog.current()
    access = CallerAccess(revision, Caller(agent="advisor", roles=set(roles)), "dev")
    return access.withheld_classes(revision.entry("core/quote"))


@pytest.mark.parametrize(
    ("rules", "from_anyone", "from_fraud"),
    [
        ("forbid (principal, action, resource) unless { context has facts && context.facts has amount };", (), ()),
        (CARDS, ("CardNumber", "NationalId"), ()),
        (f'permit {REVEAL} when {{ principal in Role::"fraud" }};', PERSONAL_CLASSES, ()),
        (f'forbid {REVEAL} when {{ context.class == "Iban" && {OVERFLOWS} }};', ("Iban",), ("Iban",)),
    ],
    ids=["open action", "forbid", "permit", "failing rule"],
)
def test_what_is_withheld(bank, rules, from_anyone, from_fraud):
    bank.add("core", QUOTE)

    load(bank, rules)

    assert (withheld(bank), withheld(bank, "fraud")) == (set(from_anyone), set(from_fraud))


def test_a_rule_that_names_reveal_outside_its_scope_is_refused(bank):
    with refused("invalid_policy", "Name it in the scope"):
        load(bank, 'forbid (principal, action, resource) when { action == Action::"reveal" };')
