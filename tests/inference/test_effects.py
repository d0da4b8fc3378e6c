"""POSTs that only read. Whatever is in doubt stays a write."""

from tests.support.bank import operation, parameter


def answer(**members):
    schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in members.items()}}
    return {"responses": {"200": {"description": "OK", "content": {"application/json": {"schema": schema}}}}}


CHECKS = "Creates a cover request. Checks whether the amount is there."
READS = [
    ("/entries/search", "entries", "Search entries", {}),
    ("/balances", "listBalances", "Obtain balances for several accounts", {}),
    ("/fees/calculate", "fees", "Calculate the fee", {}),
    ("/iban", "validateIban", "Validate an IBAN", {}),
    ("/cover", "checkAvailability", "Cover", {"description": CHECKS, **answer(covered="boolean")}),
    ("/bills/{id}/render-barcode", "barcode", "Barcode", {"description": "Gives a PNG image."}),
]
WRITES = [
    ("/payments", "pay", "Get a payment made", {}),
    ("/price-list", "priceList", "List of prices", {}),
    ("/wallets", "getOrCreateWallet", "Get a wallet", {}),
    ("/addresses/get", "getAddress", "Get a deposit address", {"description": "If there is none, one is created."}),
    ("/inbox/get", "getInbox", "Get messages", {"description": "They are then marked as read."}),
    ("/token", "getToken", "Get an access token", {}),
    ("/codes", "validateCode", "Validate the code", {}),
    ("/searches", "search", "Search", {"responses": {"201": {"description": "Created"}}}),
    ("/checks", "checkDeposit", "Check deposit", {}),
    ("/holds", "checkAvailabilityNow", "Hold", {"description": CHECKS, **answer(covered="boolean", id="string")}),
    ("/query", "query", "Query the ledger", {"description": "Takes any SQL."}),
    ("/credit-status", "checkCreditStatus", "Check a person's credit status", {}),
    ("/loans", "getLoan", "Get a loan", {}),
    ("/accounts/{id}/check", "checkAccountDeposit", "Check deposit", {"parameters": [parameter("amount")]}),
    ("/titles/search", "titles", "Search the land registry, for a fee", {}),
    ("/unexplained/get", "getUnexplained", "", {}),
]


def test_only_posts_whose_name_and_text_agree_are_reads(bank):
    posts = [*READS, *WRITES]
    paths = {path: {"post": operation(name, body=True, summary=text, **more)} for path, name, text, more in posts}
    bank.add("api", paths, infer=True)

    reads = {found.path for found in bank.router.operations() if found.effect == "read"}

    assert reads == {path for path, *_ in READS}


def test_a_written_effect_wins(bank):
    paths = {"/entries/search": {"post": operation("search", summary="Search entries")}}
    bank.add("api", paths, infer=True, operations={"search": {"effect": "write"}})

    assert [found.effect for found in bank.router.operations()] == ["write"]
