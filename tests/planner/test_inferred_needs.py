"""Plans over `needs` that nobody wrote."""

import pytest

from tests.support.bank import operation, parameter, refused
from tests.support.provider import reply

TEXT = {"type": "string"}


def content(schema):
    return {"description": "OK", "required": True, "content": {"application/json": {"schema": schema}}}


def thing(*required):
    return {"type": "object", "required": list(required), "properties": dict.fromkeys(required, TEXT)}


def giving(name, schema, *placeholders, **more):
    response = {key: value for key, value in content(schema).items() if key != "required"}
    return operation(name, *(parameter(one, "path") for one in placeholders), responses={"200": response}, **more)


LIST = {"type": "array", "items": thing("id")}
PATHS = {
    "/accounts": {"get": giving("accounts", LIST)},
    "/accounts/{id}/statements": {"get": giving("statements", LIST, "id")},
    "/accounts/{accountId}/statements/{statementId}": {
        "get": giving("statement", thing("id"), "accountId", "statementId")
    },
    "/payees": {"get": giving("payees", LIST), "post": giving("addPayee", thing("id"))},
    "/payees/{id}": {"get": giving("payee", thing("id"), "id"), "delete": giving("dropPayee", thing(), "id")},
    "/consents": {"post": giving("consent", thing("id"))},
    "/payments": {"post": giving("pay", thing("id"), requestBody=content(thing("consentId", "amount")))},
    "/revocations": {"post": giving("revoke", thing("id"), requestBody=content(thing("consentId")))},
}
LISTS = {
    "/accounts": ["a1", "a2"],
    "/accounts/a1/statements": ["s1", "s2"],
    "/accounts/a2/statements": ["s3"],
    "/payees": ["old"],
}


@pytest.fixture
def run(bank):
    """Plan and execute, and return the requests that were not for lists."""

    def answer(handler):
        ids = LISTS.get(handler.received.path) if handler.received.method == "GET" else None
        reply([{"id": one} for one in ids] if ids else {"id": "new"})(handler)

    provider = bank.add("b", PATHS, infer=True).answers(answer)

    def run(want, have=None):
        execution = bank.tools.execute(bank.tools.plan([f"b/{name}" for name in want], have))
        assert execution.complete, execution.problems
        sent = [(one.method, one.path) for one in provider.requests]
        return [f"{method} {path}" for method, path in sent if method != "GET" or path not in LISTS]

    return run


def test_a_nested_id_goes_with_its_own_parent(run):
    pairs = [("a1", "s1"), ("a1", "s2"), ("a2", "s3")]

    assert sorted(run(["statement"])) == [f"GET /accounts/{account}/statements/{one}" for account, one in pairs]


def test_a_given_parent_gets_only_its_own_nested_ids(run):
    assert run(["statement"], {"accountId": "a2"}) == ["GET /accounts/a2/statements/s3"]


def test_what_was_just_created_is_meant_even_if_the_list_is_wanted_too(run):
    assert run(["payees", "addPayee", "payee"]) == ["POST /payees", "GET /payees/new"]


def test_what_is_created_afterwards_is_not_meant(run):
    assert run(["dropPayee", "addPayee"]) == ["DELETE /payees/old", "POST /payees"]


def test_a_write_is_no_source_unless_it_is_wanted(run):
    with refused("no_plan", "only the write b/consent gives"):
        run(["revoke"])

    assert run(["consent", "revoke"]) == ["POST /consents", "POST /revocations"]


def test_an_inferred_id_does_not_stand_for_the_rest_of_the_body(bank, run):
    with refused("no_plan", "b/pay needs `body`"):
        run(["consent", "pay"])

    run(["consent", "pay"], {"body": {"amount": "5"}})

    assert bank.provider("b").requests[-1].json == {"amount": "5", "consentId": "new"}
