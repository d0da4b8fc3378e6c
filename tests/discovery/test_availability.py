"""The SPARQL filter of a find and the gateway agree on what may be called here today."""

from itertools import product

from router import RouterError
from tests.support.bank import operation

SUNSETS = {"none": None, "past": "2031-03-03", "today": "2031-03-04", "later": "2031-03-05"}
ENVIRONMENTS = {"all": None, "here": ["dev", "prod"], "elsewhere": ["prod"]}


def can_call(tools, operation_id):
    try:
        return tools.call_api(operation_id).status == 200
    except RouterError as error:
        assert error.cause in ("sunset", "environment")
        return False


def test_find_offers_exactly_what_may_be_called(bank):
    entries = {
        f"{sunset}_{where}": {"sunset": SUNSETS[sunset], "allowed_environments": ENVIRONMENTS[where]}
        for sunset, where in product(SUNSETS, ENVIRONMENTS)
    }
    paths = {f"/{name}": {"get": operation(name, summary=f"Read the ledger {name}")} for name in entries}
    bank.add("books", paths, operations=entries)

    candidates = bank.tools.find("read the ledger", limit=20).candidates

    offered = {name for candidate in candidates for name in (candidate.operation.id, *candidate.alternatives)}
    assert offered == {f"books/{name}" for name in entries if can_call(bank.tools, f"books/{name}")}
    assert len(offered) == 6
