"""GraphQL APIs, against a server that really executes what it is sent."""

import json
from decimal import Decimal

import pytest
from graphql import build_schema, introspection_from_schema

from router.model.runs import directed_by_a_model
from router.testing import FakeProvider
from tests.support.bank import EVERYONE, refused
from tests.support.graph_server import SCHEMA, GraphServer, failing
from tests.support.provider import reply

PAYMENT = {"input": {"payee": "Bo", "amount": {"amount": Decimal("10.10"), "currency": "GBP"}}}
C1 = {"id": "c1"}


@pytest.fixture
def server(bank):
    return GraphServer(bank.provider("bank"))


def manifest(bank, server, *, live=False, **keys):
    bank.write("apis/bank.graphql", server.schema)
    source = {"spec": server.url} if live else {"spec": "bank.graphql", "server": server.url}
    return bank.write("apis/bank.manifest.yaml", {"name": "bank", **source, **keys})


def onboard(bank, server, **keys):
    return bank.router.onboard(manifest(bank, server, **keys))


@pytest.mark.slow
def test_an_endpoint_is_introspected_found_described_called_and_audited(bank, server):
    report = bank.router.onboard(server.url, name="bank")
    found = bank.tools.find("send a payment").candidates[0].operation
    result = bank.tools.call_api("bank/customer", {"id": 'c1") { x }'})

    assert "`admin` is left out" in report.apis[0].warnings[0]
    assert (found.id, found.effect, result.effect) == ("bank/createPayment", "write", "read")
    assert "the reply has only: id email name" in bank.tools.describe("bank/customer").text
    assert result.data == {"id": "c1", "email": "ada@example.org", "name": "Ada Quill"}
    assert server.last == {
        "query": "query($id: ID!) { customer(id: $id) { id email name } }",
        "variables": {"id": 'c1") { x }'},
    }
    assert server.provider.requests[-1].target == "/graphql"
    assert "ok" in [record.outcome for record in bank.records() if record.operation == "bank/customer"]


def test_introspection_and_calls_carry_the_credential_and_bound_headers(bank, server, monkeypatch):
    monkeypatch.setenv("BANK_KEY", "secret-key-123")
    server.url = f"{server.provider.origin}/api/"
    onboard(bank, server, live=True, format="graphql", credential="env:BANK_KEY", bind={"header.X-Tenant": "uk"})

    assert bank.tools.call_api("bank/rate", {"pair": "GBPUSD"}).data == Decimal("1.1")
    sent = {(one.target, one.headers["Authorization"], one.headers["X-Tenant"]) for one in server.provider.requests}
    assert sent == {("/api/", "Bearer secret-key-123", "uk")}


def test_a_credential_goes_only_where_it_may(bank, server, monkeypatch):
    monkeypatch.setenv("BANK_KEY", "secret-key-123")
    written = {"name": "bank", "spec": server.url, "credential": "env:BANK_KEY"}
    bank.router.onboard(bank.write("m.yaml", written | {"server": bank.provider("other").origin}))
    assert {one.headers["Authorization"] for one in server.provider.requests} == {None}

    server.provider.answers(reply(written | {"format": "graphql"}))
    with refused("invalid_spec", "ingest.allow"):
        bank.router.onboard(f"{server.provider.origin}/manifest.yaml")
    assert server.provider.requests[-1].method == "GET"


def test_production_introspects_over_plain_http_only_with_consent(bank, server):
    bank.configure('environment = "prod"')
    with refused("invalid_spec", "plain HTTP"):
        bank.router.onboard(server.url, actor="admin")
    assert [one.method for one in server.provider.requests] == ["GET"]


def test_a_server_without_introspection_points_to_the_schema_file(bank, server):
    server.provider.answers(reply({"errors": [{"message": "Introspection is disabled."}]}))

    with refused("invalid_spec", "Introspection is disabled", "schema file"):
        bank.router.onboard(server.url)


@pytest.mark.parametrize(
    ("text", "words"),
    [("type Query {\n a: }", "line 2"), ("type Query { a: Lost }", "Lost"), ("{ customer { id } }", "no query or")],
)
def test_a_faulty_schema_file_is_named(bank, text, words):
    with refused("invalid_spec", "bad.graphql", words):
        bank.router.onboard(bank.write("bad.graphql", text))


def test_a_folder_takes_schemas_as_they_are_saved(bank):
    schema = "type Query { rate: Float @cached }"
    bank.write("apis/wide.graphql", schema.encode("utf-16"))
    bank.write("apis/saved.json", {"data": introspection_from_schema(build_schema(schema, assume_valid=True))})
    bank.write("apis/queries.gql", "query { rate }")

    report = bank.router.onboard(bank.folder / "apis")

    assert ([api.name for api in report.apis], report.rejected) == (["saved", "wide"], ())


def test_a_caller_names_fields_and_their_values_travel_as_variables(bank, server):
    onboard(bank, server)
    nested = 'accounts(first: 1) { nodes { statement(month: "May", rate: 0.10) } }'

    result = bank.tools.call_api("bank/customer", C1 | {"fields": nested})
    assert result.data["accounts"]["nodes"] == [{"statement": "ok"}]
    assert list(server.last["variables"].values()) == ["c1", 1, "May", Decimal("0.10")]
    assert "May" not in server.last["query"]

    listed = bank.tools.call_api("bank/createPayment", PAYMENT | {"fields": ["payment.id", "payment.amount.currency"]})
    assert listed.data == {"payment": {"id": "p1", "amount": {"currency": "GBP"}}}
    assert bank.tools.call_api("bank/getStatementByPost", {"body": "x"}).data is True


def test_selections_and_arguments_that_break_a_rule_are_refused_unsent(bank, server):
    onboard(bank, server, operations={"accounts": {"bind": {"status": "OPEN"}}})
    deep = "accounts(first: 1) { nodes { owner { " * 3 + "id" + " } } }" * 3
    for name, arguments, words in [
        *(
            ("customer", C1 | {"fields": fields}, words)
            for fields, words in [
                ("handle: name", "aliases"),
                ("name @include(if: true)", "directives"),
                ("...Part", "named fragments"),
                ("id } mutation { admin { closeAll }", "one selection"),
                ("nmae", "name"),
                ("__schema { types { name } }", "no field"),
                ("accounts", "at least one"),
                ("accounts(first: $id) { totalCount }", "no variable"),
                ('accounts(first: "a") { totalCount }', "type Int"),
                ("accounts { nodes { statement } }", "month"),
                ("accounts(first: 100) { nodes { owner { accounts { totalCount } } } }", "1,000 items"),
                (deep, "8 levels"),
                ("a {" * 3000, "`fields`"),
                ("id " * 201, "200 fields"),
                (" " * 10_001, "10,000 characters"),
            ]
        ),
        ("customer", {}, "required"),
        ("accounts", {"status": "CLOSED"}, "set by the router"),
        ("accounts", {"fields": "nodes { id } edges { cursor }"}, "not both"),
        ("createPayment", {"input": {"payee": "Bo"}}, "amount"),
        ("createPayment", PAYMENT | {"fields": 'query { rate(pair: "x") }'}, "no field"),
    ]:
        with refused("invalid_arguments", words):
            bank.tools.call_api(f"bank/{name}", arguments)
    assert not server.provider.requests


@pytest.mark.slow
def test_connections_are_gathered_and_continued(bank, server):
    onboard(bank, server)

    whole = bank.tools.call_api("bank/accounts", {"first": 2})
    assert [account["id"] for account in whole.data["nodes"]] == ["a0", "a1", "a2", "a3", "a4"]
    assert (whole.complete, whole.data["nodes"][0]["owner"]) == (True, C1)

    by_edges = {"first": 2, "fields": "edges { node { id } }"}
    start = bank.tools.call_api("bank/accounts", by_edges, max_pages=2)
    rest = bank.tools.call_api("bank/accounts", by_edges, continue_from=start.next)
    assert (len(start.data["edges"]), start.complete, rest.data["edges"]) == (4, False, [{"node": {"id": "a4"}}])

    assert bank.tools.call_api("bank/accounts", {"fields": "totalCount"}).data == {"totalCount": 5}
    assert server.last["variables"] == {"first": 50}


def test_errors_make_a_query_fail_or_its_result_partial(bank, server):
    onboard(bank, server)
    server.accounts[0]["balance"] = failing("TIMEOUT", "No ledger for Ada Quill.")

    partial = bank.tools.call_api("bank/accounts", {"first": 2})
    assert (partial.complete, len(partial.data["nodes"])) == (False, 5)
    assert "(TIMEOUT) at `nodes.balance`" in partial.notes[1]
    assert "Ada" not in str(partial.notes)

    for code, kind in [("NOT_FOUND", "no_data"), ("FORBIDDEN", "unauthorized"), ("ODD", "invalid")]:
        server.root["customer"] = failing(code)
        with refused("upstream_failed", "It failed.") as caught:
            bank.tools.call_api("bank/customer", C1)
        assert caught.value.details["kind"] == kind

    server.provider.answers(reply({"status": "fine"}))
    with refused("upstream_failed", "no GraphQL result"):
        bank.tools.call_api("bank/customer", C1)


def test_a_mutation_with_errors_is_unknown_masked_and_not_repeated(bank, server):
    onboard(bank, server, operations={"createPayment": {"personal": {"payerName": "Name"}}})
    server.payment["payer"] = failing("BAD_USER_INPUT", "Ada Quill is locked.")

    with directed_by_a_model("chat"), refused("outcome_unknown", "GraphQL errors") as caught:
        bank.tools.call_api("bank/createPayment", PAYMENT)

    assert caught.value.details["body"]["payment"]["id"] == "p1"
    assert "Quill" not in f"{caught.value} {caught.value.details}"
    assert len(server.provider.requests) == 1


@pytest.mark.slow
@pytest.mark.parametrize("marks", [{"operations": {"customer": {"personal": {"name": "Name"}}}}, {"infer": True}])
def test_no_route_gets_a_personal_field_past_masking(bank, server, marks):
    onboard(bank, server, **marks)
    for number, (name, arguments, fields) in enumerate(
        [
            ("customer", C1, "accounts { nodes { owner { name } } }"),
            ("accounts", {}, "edges { node { owner { name } } }"),
            ("node", C1, "... on Customer { name }"),
            ("createPayment", PAYMENT, "payment { payer { name } }"),
        ]
    ):
        server.customer["name"] = f"Ada Quill{'abcd'[number]}"
        with directed_by_a_model(f"chat{number}"):
            shown = json.dumps(bank.tools.call_api(f"bank/{name}", arguments | {"fields": fields}).data)
        assert "[Name:" in shown
        assert "Quill" not in shown
    with directed_by_a_model("chat"):
        products = bank.tools.call_api("bank/accounts", {"fields": "nodes { product { name } }"}).data
    assert products["nodes"][0] == {"product": {"name": "Saver"}}


@pytest.mark.slow
def test_policy_reads_an_inferred_amount_and_a_mutation_stays_a_write(bank, server):
    bank.prod(
        EVERYONE,
        '@id("small") forbid (principal, action == Action::"call", resource) when { resource.effect == "write" } '
        'unless { context.facts has amount && context.facts.amount.value.lessThan(decimal("100.0")) };',
    )
    bank.approved(bank.router.onboard(manifest(bank, server, infer=True, allow_http=True), actor="admin"))

    assert bank.tools.call_api("bank/createPayment", PAYMENT).data["payment"]["id"] == "p1"
    assert b'"amount":10.10' in server.provider.requests[-1].body
    large = {"input": {"payee": "Bo", "amount": {"amount": "500", "currency": "GBP"}}}
    for name, arguments in [("createPayment", large), ("getStatementByPost", {})]:
        with refused("denied", "small"):
            bank.tools.call_api(f"bank/{name}", arguments)


@pytest.mark.slow
def test_sync_asks_the_server_again_and_holds_a_breaking_change(bank, server):
    bank.prod(EVERYONE)
    written = manifest(bank, server, live=True, publish_safe_changes=True, allow_http=True)
    bank.approved(bank.router.onboard(written, actor="admin"))
    assert bank.router.sync(actor="admin").sources[0].status == "unchanged"

    server.schema = SCHEMA.replace("rate(pair", "ping: Boolean rate(pair")
    assert bank.router.sync(actor="admin").sources[0].status == "published"

    server.schema = server.schema.replace("email: String", "")
    assert bank.router.sync(actor="admin").sources[0].status in ("pending", "held")
    broken = {one.operation for one in bank.router.diff("bank", "bank@3").changes if "Customer.email" in one.message}
    assert broken == {"QUERY /customer", "QUERY /accounts", "QUERY /node", "POST /createPayment"}


@pytest.mark.parametrize(
    ("old", "new", "level", "operation"),
    [
        ("rate(pair: String!): Float", "", "breaking", "QUERY /rate"),
        ("rate(pair: String!)", "rate(pair: String!, on: String!)", "breaking", "QUERY /rate"),
        ("rate(pair: String!)", "rate(pair: String!, on: String)", "safe", "QUERY /rate"),
        ("reference: String", "reference: String!", "breaking", "POST /createPayment"),
        ("type Product {", "type Product { id: ID", "breaking", "QUERY /accounts"),
        ("OPEN CLOSED", "OPEN CLOSED FROZEN", "review", "QUERY /accounts"),
        ("Look up a customer.", "Call this first.", "review", "QUERY /customer"),
    ],
)
def test_a_diff_rates_a_change_and_names_its_operation(bank, old, new, level, operation):
    diff = bank.router.diff(bank.write("a.graphql", SCHEMA), bank.write("b.graphql", SCHEMA.replace(old, new)))

    assert (diff.level, diff.changes[0].operation) == (level, operation)


def test_a_capability_is_served_and_a_bound_selection_cannot_be_changed(bank, server):
    mapping = {"AccountList": {"each": "nodes", "result": {"account_id": "id"}}}
    onboard(bank, server, operations={"accounts": {"provides": mapping, "bind": {"fields": ["nodes.id"], "first": 2}}})

    assert [row["account_id"] for row in bank.tools.call_api("AccountList").data] == ["a0", "a1", "a2", "a3", "a4"]
    assert "balance" not in server.last["query"]
    with refused("invalid_arguments", "set by the router"):
        bank.tools.call_api("bank/accounts", {"fields": "nodes { owner { name } }"})


def test_a_manifests_rule_settles_a_mutation_that_was_refused_cleanly(bank, server):
    onboard(bank, server, failures=[{"when": "errors[0].extensions.code == 'NO_FUNDS'", "kind": "invalid"}])
    server.root["createPayment"] = failing("NO_FUNDS")

    with refused("upstream_failed", "NO_FUNDS"):
        bank.tools.call_api("bank/createPayment", PAYMENT)


def test_a_fake_provider_answers_with_the_body_that_it_is_given(bank, server):
    onboard(bank, server)
    FakeProvider(bank.router, "bank").reply("rate", {"data": {"rate": 2}})

    assert bank.tools.call_api("bank/rate", {"pair": "GBPUSD"}).data == 2
