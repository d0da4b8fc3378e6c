"""What a model is shown is enough to make the call without another step."""

import json

import pytest

from router.adapters import Dispatcher
from tests.support.bank import Bank, operation, parameter, spec
from tests.support.models import ScriptedModel

TEXT = {"type": "string", "maxLength": 140, "pattern": "^[A-Za-z0-9 ]+$"}


def record(required=(), **properties):
    return {"type": "object", "required": list(required), "properties": properties}


def filler(prefix, count, schema=TEXT):
    return {f"{prefix}{index}": schema for index in range(count)}


def holding(schema, **more):
    return {"description": "", "content": {"application/json": {"schema": schema, **more}}}


MONEY = record(["Amount", "Currency"], Amount=TEXT, Currency=TEXT)
ADDRESS = record(**filler("Line", 25))
ROW = record(["Amount"], **filler("ObscureDetail", 60, ADDRESS), Amount=MONEY, Side={"enum": ["Credit", "Debit"]})
SCHEME = TEXT | {"x-namespaced-enum": ["UK.IBAN", "UK.SortCode"]}
INITIATION = record(
    ["InstructedAmount"],
    InstructedAmount=MONEY,
    **filler("Party", 12, record(Address=ADDRESS, Postal=ADDRESS)),
    DebtorAccount=record(["SchemeName"], SchemeName=SCHEME, Nickname=TEXT),
)
PAYMENT = record(["Data"], Data=record(["Initiation"], Initiation=INITIATION), Id=TEXT | {"readOnly": True})
EXAMPLE = {"Data": {"Initiation": {"InstructedAmount": {"Amount": "1.00", "Currency": "GBP"}}}}
STATEMENT = record(Data=record(Row={"type": "array", "items": ROW}))
PATHS = {
    "/rows": {
        "get": operation(
            "listRows",
            parameter("where") | {"example": 'Side=="Debit"'},
            parameter("term") | {"example": "Term=x"},
            summary="List statement rows",
        )
        | {"responses": {"200": holding(STATEMENT)}}
    },
    "/payments": {
        "post": operation("pay", summary="Send a remittance")
        | {"requestBody": holding(PAYMENT, examples={"one": {"value": json.dumps(EXAMPLE | {"Id": "p1"})}})}
    },
    "/branches": {
        "get": operation("listBranches", summary="List branch offices")
        | {"responses": {"200": holding({"type": "array", "items": record(town=TEXT)})}}
    },
}


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("signatures"))
    bank.add("bank", spec(PATHS))
    yield bank
    bank.close()


def test_each_need_gets_a_signature_that_reaches_the_amount(bank):
    found = Dispatcher(bank.tools).call("find_tools", {"needs": ["list statement rows", "list branch offices"]})

    signatures = {one["name"]: one.get("signature") for one in json.loads(found.text)["candidates"]}

    rows = signatures["bank/listRows"]
    assert 'where?: string such as `Side=="Debit"`, term?\n' in rows
    assert "reply: {Data: {Row: [{" in rows and "Amount: {Amount, Currency}" in rows
    assert len(rows) < 1200
    assert signatures["bank/listBranches"].endswith("arguments: none\nreply: [{town}]")


def test_the_model_is_told_to_call_after_a_find(bank):
    model = ScriptedModel("print(find_tools(['list branch offices']))", "final_answer(0)")

    bank.tools.ask("Where are you?", model=model)

    assert "reply: [{town}]" in model.prompts[1]
    assert "answer in the same block" in model.prompts[1].splitlines()[-1]


def test_a_signature_never_shows_a_part_of_a_body(bank):
    assert str(bank.tools.describe("bank/pay", "signature")).endswith("Describe it before you call it.")


def test_a_large_body_names_its_optional_fields_and_has_the_example(bank):
    text = str(bank.tools.describe("bank/pay"))

    assert "DebtorAccount?: {SchemeName: string such as UK.IBAN|UK.SortCode, …optional: Nickname}" in text
    assert f"example body (use your own values): {json.dumps(EXAMPLE)}\n" in text


def test_an_example_leaves_out_what_the_manifest_binds(bank):
    bank.add(
        "bound", spec(PATHS), operations={"pay": {"bind": {"body.Data.Initiation.InstructedAmount.Currency": "EUR"}}}
    )

    assert str(bank.tools.describe("bound/pay", "example")).endswith('{"InstructedAmount": {"Amount": "1.00"}}}}')
