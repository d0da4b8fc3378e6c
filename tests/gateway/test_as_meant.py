"""Arguments as models write them, and parts of a spec that are easily misread."""

from tests.support.bank import EVERYONE, operation, parameter, refused, spec
from tests.support.provider import reply


def query(name, required=False, **schema):
    return {"name": name, "in": "query", "required": required, "schema": schema}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def post(name, schema):
    return {"post": operation(name, requestBody={"content": {"application/json": {"schema": schema}}})}


LIST = operation(
    "list",
    query("limit", True, type="integer", default="10"),
    query("ids", type="array", items={"type": "integer"}),
    query("open", type="boolean"),
    query("from", type="string", format="date"),
)


def test_text_is_converted_only_where_it_has_one_reading(bank):
    provider = bank.add("bank", {"/items": {"get": LIST}})
    for arguments, sent in [
        ({}, "limit=10"),
        ({"limit": "25", "open": "False", "ids": "7"}, "limit=25&ids=7&open=false"),
        ({"query.ids": '["1", 2]'}, "limit=10&ids=1&ids=2"),
    ]:
        bank.tools.call_api("bank/list", arguments)
        assert provider.requests[-1].target == f"/items?{sent}"
    for name, value in [("limit", "007"), ("limit", "1e3"), ("limit", "2.5"), ("open", "no"), ("ids", "1,2")]:
        with refused("invalid_arguments", name):
            bank.tools.call_api("bank/list", {name: value})


def test_the_approver_and_the_facts_have_the_values_that_are_sent(bank):
    paths = {"/pay": post("pay", {"type": "object"})}
    paths["/pay"]["post"]["parameters"] = [query("currency", True, type="string", default="EUR")]
    facts = {"amount": {"money": "body.amount", "currency": "currency"}}
    limit = '[[limits]]\nper = "agent"\namounts = ["100 EUR/day"]\n'
    bank.prod(EVERYONE, settings=limit, bank=(paths, {"operations": {"pay": {"facts": facts}}}))

    with refused("approval_required"):
        bank.tools.call_api("bank/pay", {"body": '{"amount": 1, "amount": 500}'})
    for _ in range(2):
        bank.tools.call_api("bank/pay", {"body": '{"amount": 1}'}, idempotency_key="once")

    approval = bank.router.approvals.show(bank.router.approvals.list()[0].id, actor="boss")
    assert approval.request["arguments"] == {"body": {"amount": 500}, "currency": "EUR"}
    assert [(sent.target, sent.json) for sent in bank.provider("bank").requests] == [
        ("/pay?currency=EUR", {"amount": 1})
    ]


def test_a_value_that_breaks_its_format_is_sent_with_a_note(bank):
    bank.add("bank", {"/items": {"get": LIST}}).answers(reply(), reply(), reply(status=400))

    assert bank.tools.call_api("bank/list", {"from": "2031-01-31"}).notes == ()
    [note] = bank.tools.call_api("bank/list", {"from": "31/01/2031"}).notes

    assert "from was sent as given, but is not a valid date" in note
    assert "31/01" not in note
    with refused("upstream_failed", note):
        bank.tools.call_api("bank/list", {"from": "31/01/2031"})


def test_a_path_value_that_skips_encoding_stays_below_its_place(bank):
    scope = parameter("scope", "path") | {"x-ms-skip-url-encoding": True}
    provider = bank.add("bank", {"/{scope}/budgets": {"get": operation("budgets", scope)}})

    bank.tools.call_api("bank/budgets", {"scope": "/units/a%20b/c?d"})

    assert provider.requests[0].target == "/units/a%20b/c%3Fd/budgets"
    for value in ("a/../b", "a%2F..%2Fb", "a/..;/b", "a\\..\\b", "a//b", "/"):
        with refused("invalid_arguments", "scope"):
            bank.tools.call_api("bank/budgets", {"scope": value})


def test_one_generic_schema_is_checked_under_each_binding(bank):
    def batch_of(name, row):
        return {"$id": f"https://a.test/{name}", "$ref": "batch", "$defs": {"row": {"$dynamicAnchor": "row", **row}}}

    fields = {"rows": {"items": {"$dynamicRef": "#row"}}, "more": {"$ref": "#"}, "size": {"$ref": "#/$defs/size"}}
    parts = {"row": {"$dynamicAnchor": "row"}, "size": {"maximum": 9}}
    schemas = {
        "Batch": {"$id": "https://a.test/batch", "$defs": parts, "properties": fields},
        "Minor": {"$id": "https://a.test/money/minor", "type": "integer"},
        "Sums": batch_of("sums", {"$ref": "money/minor"}),
        "Names": batch_of("names", {"type": "string"}),
    }
    paths = {f"/{name}": post(name, ref(name)) for name in ("Batch", "Sums", "Names")}
    bank.add("bank", spec(paths, openapi="3.1.0", components={"schemas": schemas}))

    for name, rows in [("Batch", [1, "a"]), ("Sums", [1]), ("Names", ["a"])]:
        bank.tools.call_api(f"bank/{name}", {"body": {"rows": rows, "more": {"rows": rows}}})
    for name, body, where in [
        ("Sums", {"rows": ["a"]}, "body.rows[0]"),
        ("Names", {"more": {"rows": [1]}}, "body.more.rows[0]"),
        ("Names", {"size": 10}, "body.size"),
    ]:
        with refused("invalid_arguments", where):
            bank.tools.call_api(f"bank/{name}", {"body": body})


def test_describe_shows_what_each_subtype_adds(bank):
    text, tagged = {"type": "string"}, {"propertyName": "rail", "mapping": {"sepa": "Sepa"}}
    schemas = {
        "Payment": {"properties": {"rail": text}, "discriminator": tagged},
        "Sepa": {"allOf": [ref("Payment"), {"properties": {"iban": text}, "required": ["iban"]}]},
        "Ach": {"allOf": [ref("Payment"), {"properties": {"routing": text}}]},
    }
    paths = {"/any": post("any", ref("Payment")), "/sepa": post("sepa", ref("Sepa"))}
    bank.add("bank", spec(paths, components={"schemas": schemas}))

    assert 'rail="sepa": Sepa{iban: string} | rail="Ach": Ach{routing?: string}' in str(bank.tools.describe("bank/any"))
    assert "routing" in str(bank.tools.describe("bank/any", "body.Ach"))
    assert "routing" not in str(bank.tools.describe("bank/sepa"))
