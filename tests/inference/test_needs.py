"""Which reply field gives which required identifier, and what plans and `find` make of that."""

import pytest

from tests.support.bank import operation, parameter, spec
from tests.support.provider import reply

TEXT = {"type": "string"}


def record(*names, **members):
    properties = dict.fromkeys(names, TEXT) | members
    return {"type": "object", "properties": properties, "required": list(properties)}


def many(item):
    return {"type": "array", "items": item}


def call(name, *parameters, gives=None, takes=None, **more):
    described = operation(name, *(parameter(p, "path") if isinstance(p, str) else p for p in parameters), **more)
    if gives:
        described["responses"]["200"]["content"] = {"application/json": {"schema": gives}}
    if takes:
        described["requestBody"] = {"required": True, "content": {"application/json": {"schema": takes}}}
    return described


def sources(bank, paths, **manifest):
    """Return `source value` for each source, by `METHOD path argument`."""
    bank.add("bank", paths, infer=True, **manifest)
    return {
        f"{address} {argument}": [f"{need['source']} {need['value']}" for need in needs]
        for address, entry in bank.router.manifest("bank").get("operations", {}).items()
        for argument, needs in entry.get("needs", {}).items()
    }


ACCOUNTS = {
    "/accounts": {"get": call("listAccounts", gives=record(data=many(record("id", owner=record("id")))))},
    "/accounts/{id}/balance": {"get": call("getBalance", "id", gives=record("amount"), summary="Remaining funds")},
}


def test_a_plan_gives_the_balance_of_each_account(bank):
    provider = bank.add("bank", ACCOUNTS, infer=True)
    provider.answers(reply({"data": [{"id": "a1", "owner": {"id": "p"}}, {"id": "a2"}]}), reply({"amount": "1"}))

    execution = bank.tools.execute(bank.tools.plan(["bank/getBalance"], {}))

    assert execution.complete
    assert sorted(request.path for request in provider.requests[1:]) == ["/accounts/a1/balance", "/accounts/a2/balance"]


def test_an_argument_that_is_a_list_takes_all_the_identifiers_in_one_call(bank):
    ids = parameter("accountIds", required=True) | {"schema": many(TEXT)}
    provider = bank.add("bank", ACCOUNTS | {"/totals": {"get": call("totals", ids)}}, infer=True)
    provider.answers(reply({"data": [{"id": "a1"}, {"id": "a2"}]}), reply({"total": 2}))

    assert bank.tools.execute(bank.tools.plan(["bank/totals"], {})).complete
    assert [request.pairs for request in provider.requests[1:]] == [[("accountIds", "a1"), ("accountIds", "a2")]]


def test_the_matches_of_a_search_are_rivals(bank):
    search = call("search", parameter("q", required=True), gives=many(record("id")))
    paths = {"/customers/search": {"get": search}, "/customers/{id}": {"get": call("get", "id")}}
    bank.add("bank", paths, infer=True).answers(reply([{"id": "c1"}, {"id": "c2"}]))

    execution = bank.tools.execute(bank.tools.plan(["bank/get"], {"q": "Okafor"}))

    assert [question.options for question in execution.questions] == [("c1", "c2")]


def test_one_name_for_two_kinds_keeps_each_with_its_own_collection(bank):
    paths = {}
    for kind in ("home", "foreign"):
        consent = record(Data=record("ConsentId"))
        paths[f"/{kind}-payment-consents"] = {"post": call(f"{kind}Consent", gives=consent)}
        paths[f"/{kind}-payment-consents/{{ConsentId}}"] = {"get": call(f"{kind}Status", "ConsentId", gives=consent)}
        paths[f"/{kind}-payments"] = {"post": call(f"{kind}Pay", takes=consent, gives=consent)}
    paths["/refunds"] = {"post": call("refund", takes=record("ConsentId"))}

    assert sources(bank, paths) == {
        "GET /home-payment-consents/{ConsentId} ConsentId": ["homeConsent Data.ConsentId"],
        "POST /home-payments body.Data.ConsentId": ["homeConsent Data.ConsentId"],
        "GET /foreign-payment-consents/{ConsentId} ConsentId": ["foreignConsent Data.ConsentId"],
        "POST /foreign-payments body.Data.ConsentId": ["foreignConsent Data.ConsentId"],
    }


def test_a_things_own_id_is_told_from_those_of_its_parts(bank):
    order = record("id", items=many(record("id")))
    paths = {
        "/orders": {"get": call("list", gives=record(items=many(order))), "post": call("create", gives=order)},
        "/orders/{order}": {"get": call("get", "order", gives=order)},
        "/orders/{order}/items/{id}": {"delete": call("drop", "order", "id")},
    }

    found = sources(bank, paths)

    assert found["GET /orders/{order} order"] == ["list items[].id", "create id"]
    assert found["DELETE /orders/{order}/items/{id} id"] == ["get items[].id"]


@pytest.mark.parametrize("listing", ["/mandate/list", "/listMandates", "/mandates:search", "/#Action=ListMandates"])
def test_paths_with_verbs_name_the_same_collection(bank, listing):
    paths = {
        listing: {"post": call("list", gives=record("request_id", mandates=many(record("id"))))},
        "/mandate/cancel": {"post": call("cancel", takes=record("mandate_id"))},
    }

    assert sources(bank, paths) == {"POST /mandate/cancel body.mandate_id": ["list mandates[].id"]}


def test_a_plan_is_not_left_to_guess_the_payee_or_what_the_caller_makes_up(bank):
    body = record("sourceAccountId", "creditorAccountId", "transferId", destination=record("accountId"))
    transfers = {"get": call("list", gives=many(record("transferId"))), "post": call("send", takes=body)}

    found = sources(bank, ACCOUNTS | {"/transfers": transfers})

    assert [name for name in found if "/transfers" in name] == ["POST /transfers body.sourceAccountId"]


def test_a_mention_serves_only_where_nothing_lists_the_things(bank):
    paths = ACCOUNTS | {
        "/cards": {"get": call("cards", gives=many(record("accountId", "branchId")))},
        "/branches/{id}": {"get": call("branch", "id", gives=record("branchId"))},
    }

    assert sources(bank, paths) == {
        "GET /accounts/{id}/balance id": ["listAccounts data[].id"],
        "GET /branches/{id} id": ["cards [].branchId"],
    }


@pytest.mark.parametrize("written", [{"bind": {"id": "a1"}}, {"not_inferred": ["needs"]}])
def test_what_is_bound_or_switched_off_gets_no_source(bank, written):
    assert sources(bank, ACCOUNTS, operations={"getBalance": written}) == {}


def test_a_schema_that_holds_itself_is_read_once(bank):
    node = {"$ref": "#/components/schemas/Node"}
    paths = {"/nodes": {"get": call("list", gives=many(node))}, "/nodes/{id}": {"get": call("get", "id")}}
    document = spec(paths, components={"schemas": {"Node": record("id", data=node, nodes=many(node))}})

    assert sources(bank, document) == {"GET /nodes/{id} id": ["list [].id"]}


@pytest.mark.parametrize(
    ("written", "reasons"),
    [
        ({}, ["(inferred)"]),
        ({"needs": {"id": {"source": "listAccounts", "value": "data[].id"}}}, ["(declared)"]),
        ({"not_inferred": ["needs"]}, []),
    ],
)
def test_find_takes_its_prerequisites_from_the_manifest(bank, written, reasons):
    bank.add("bank", ACCOUNTS, infer=True, operations={"getBalance": written})

    whys = [found.why for found in bank.tools.find("remaining funds").candidates if found.prerequisite_of]

    assert [why.partition(";")[0].split()[-1] for why in whys] == reasons
