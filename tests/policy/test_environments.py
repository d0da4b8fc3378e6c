"""An audit record is judged in the environment that wrote it, on a revision that live calls share."""

from router.model.caller import Caller
from router.policy import CallerAccess
from tests.support.bank import QUOTE


def test_what_is_kept_for_one_environment_does_not_decide_in_another(bank):
    bank.add("quotes", QUOTE)
    revision = bank.router._services.catalog.current()
    dev, prod = (CallerAccess(revision, Caller(agent="desk"), name) for name in ("dev", "prod"))
    entry = revision.entry("quotes/quote")

    assert (dev.decide(entry, {}).verdict, dev.apis()) == ("allowed", ["quotes"])
    assert (prod.decide(entry, {}).verdict, prod.apis()) == ("hidden", [])
