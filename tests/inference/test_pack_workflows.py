"""Fitting a pack's workflows to a bank. tests/workflows/published_packs.py runs the shipped ones on published specs."""

import json

import pytest
import yaml

from tests.support.bank import QUOTE, operation, parameter, refused

REPLY = {"type": "object", "properties": {"orderId": {"type": "string"}}}
ORDER = {"type": "object", "properties": {"note": {"type": "string"}}}
STEPS = [
    {
        "stepId": "order",
        "operationPath": "#/paths/~1orders~1{kind}/post",
        "parameters": [{"name": "kind", "in": "path", "value": "spot"}],
        "requestBody": {
            "payload": {},
            "replacements": [{"target": "/note", "value": "n"}, {"target": "/notes/0", "value": "n"}],
        },
        "outputs": {"id": "$response.body#/orderId"},
    },
    {
        "stepId": "read",
        "operationPath": "#/paths/~1orders~1{id}/get",
        "parameters": [{"name": "id", "in": "path", "value": "$steps.order.outputs.id"}],
    },
]
ABSENT = {"workflowId": "cancel", "steps": [{"stepId": "cancel", "operationPath": "#/paths/~1orders/delete"}]}


@pytest.fixture
def desk(bank):
    def add(name="desk", *extra, workflows=({"workflowId": "trade", "steps": STEPS}, ABSENT)):
        pack = {"name": "Orders", "operations": [{"match": "POST /orders/spot", "fields": ["orderId"]}]}
        bank.write("home/packs/orders.json", pack | {"workflows": workflows})
        order = operation("a", *extra, requestBody={"content": {"application/json": {"schema": ORDER}}})
        order["responses"]["200"]["content"] = {"application/json": {"schema": REPLY}}
        read = operation("b", parameter("ref", "path"))
        bank.add(name, {"/v9/Orders/spot": {"post": order}, "/v9/Orders/{ref}": {"get": read}}, infer=True)

    return add


@pytest.mark.parametrize("name", ["desk", "desk.v9"])
def test_workflows_are_fitted_to_the_banks_name_paths_and_fields(bank, desk, name):
    desk(name)

    first, again = (bank.router.onboard_pack_workflows(name).apis[0] for _ in range(2))

    assert (first.changed, again.changed) == (True, False)
    assert [one.id for one in bank.router.operations(first.name)] == [f"{name}-workflows/trade"]
    order, read = yaml.safe_load(bank.router.pack_workflows(name))["workflows"][0]["steps"]
    assert order["operationPath"].endswith("#/paths/~1v9~1Orders~1spot/post")
    assert (order["parameters"], read["parameters"][0]["name"]) == ([], "ref")
    assert [one["target"] for one in order["requestBody"]["replacements"]] == ["/note"]


def test_the_command_onboards_them_or_prints_a_file_that_can_be_onboarded(bank, desk, cli):
    desk()

    printed = cli("pack-workflows", "desk", "--print")[1]
    report = cli("pack-workflows", "desk", "--name", "flows", "--json")[1]

    assert json.loads(report)["apis"][0]["name"] == "flows"
    assert bank.router.onboard(bank.write("own.arazzo.yaml", printed), name="own").apis[0].operations == 1


def test_what_stands_in_the_way_is_named(bank, desk):
    desk("desk", parameter("X-Client", "header", required=True))
    bank.add("quotes", QUOTE)

    with refused("invalid_spec", "X-Client", "`bind`"):
        bank.router.onboard_pack_workflows("desk")
    with refused("invalid_arguments", "No pack has a workflow"):
        bank.router.onboard_pack_workflows("quotes")
    with refused("invalid_arguments", "would replace"):
        bank.router.onboard_pack_workflows("desk", name="quotes")


def test_a_malformed_workflow_names_its_pack(bank, desk):
    desk(workflows=[{"workflowId": "trade", "steps": [{"stepId": "order"}]}])

    with refused("invalid_spec", "Orders", "operationPath"):
        bank.router.pack_workflows("desk")
