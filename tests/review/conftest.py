import pytest

from tests.support.bank import EVERYONE, QUOTE


@pytest.fixture
def prod(bank):
    """Serves `quotes` to everyone, at revision 2."""
    bank.prod(EVERYONE, quotes=QUOTE)
    return bank


@pytest.fixture
def propose(bank):
    def onboard(name="quotes", document=QUOTE, actor="ann", **manifest):
        return bank.router.onboard(bank.source(name, document, allow_http=True, **manifest), actor=actor).proposal

    return onboard
