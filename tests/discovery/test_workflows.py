"""A workflow in the catalog: how it is found, described, hidden, and broken."""

import pytest

from router.cli.changes import echo_changes
from tests.support.bank import EVERYONE, Bank, operation, parameter, refused

pytestmark = pytest.mark.slow

FUNDS = {"/funds": {"get": operation("funds", summary="Check that funds are available")}}
PATHS = FUNDS | {
    "/consents": {"post": operation("consent", summary="Create a payment consent")},
    "/payments": {"post": operation("pay", summary="Submit a domestic payment")},
    "/balance": {"get": operation("balance", summary="Get the balance")},
}
NEEDS_ACCOUNT = PATHS | {"/funds": {"get": operation("funds", parameter("account", required=True))}}
HIDE_FUNDS = '@id("hide") forbid (principal == Agent::"junior", action, resource) when { resource.path == "/funds" };'


def arazzo(bank, file, source, **workflows):
    kind, key = ("openapi", "operationId") if source == "core" else ("arazzo", "workflowId")
    written = [
        {
            "workflowId": name,
            "summary": summary,
            "steps": [{"stepId": step, key: f"$sourceDescriptions.{source}.{step}"} for step in steps],
        }
        for name, (summary, *steps) in workflows.items()
    ]
    sources = [{"name": source, "url": f"{source}.yaml", "type": kind}]
    document = {"arazzo": "1.0.1", "info": {"title": "T", "version": "1"}, "sourceDescriptions": sources}
    return bank.write(f"{file}.arazzo.json", document | {"workflows": written})


def flows(bank, *payment):
    summary = "Create a consent, check that funds are available and submit the payment"
    steps = payment or ("consent", "funds", "pay")
    return arazzo(bank, "flows", "core", payIfFunded=(summary, *steps), overview=("Morning overview", "balance"))


def add_flows(bank):
    bank.approved(bank.router.onboard(flows(bank), name="flows", actor="admin"))
    outer = arazzo(bank, "outer", "flows", payroll=("Run the payroll", "payIfFunded"), daily=("Daily", "overview"))
    bank.approved(bank.router.onboard(outer, name="outer", actor="admin"))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("workflows"))
    bank.prod(EVERYONE, HIDE_FUNDS, core=PATHS)
    add_flows(bank)
    yield bank
    bank.close()


def found(tools, intent):
    return [candidate.operation.id for candidate in tools.find(intent).candidates]


@pytest.mark.parametrize(
    ("intent", "first"),
    [
        ("submit a domestic payment if funds are available", "flows/payIfFunded"),
        ("create a payment consent, then check funds, then submit a domestic payment", "flows/payIfFunded"),
        (["check funds are available", "submit a domestic payment"], "flows/payIfFunded"),
        ("pay if funds are available", "flows/payIfFunded"),
        ("check if funds are available", "core/funds"),
        ("morning overview", "flows/overview"),
        ("check that funds are available", "core/funds"),
        ("create a payment consent", "core/consent"),
        ("submit the payment", "core/pay"),
    ],
)
def test_a_workflow_leads_only_when_it_fits_the_whole_intent(served, intent, first):
    assert found(served.tools, intent)[0] == first


def test_describe_lists_the_steps(served):
    described = served.tools.describe("flows/payIfFunded")

    assert described.effect == "write" and "a workflow" in described.text
    assert "1. consent: core/consent\n  2. funds: core/funds\n  3. pay: core/pay" in described.text


def test_whoever_cannot_see_a_step_cannot_see_the_workflow(served):
    junior = served.toolbox("junior")

    assert not {"flows/payIfFunded", "outer/payroll"} & {*found(junior, "payroll payment if funds are available")}
    assert "payIfFunded" in str(served.tools.browse(api="flows")) and "payIfFunded" not in str(
        junior.browse(api="flows")
    )
    for name in ("flows/payIfFunded", "flows@1/payIfFunded", "outer/payroll", "flows/payIfFunde"):
        for door in (junior.describe, junior.call_api, junior.plan):
            with refused("unknown_operation") as caught:
                door(name)
            assert "payIfFunded" not in str(caught.value).replace(repr(name), "")
    assert junior.describe("outer/daily").effect == "read"
    assert not served.provider("core").requests


def test_the_graph_has_what_a_workflow_uses_for_those_who_see_it(served):
    query = 'SELECT ?step { ?w a r:Workflow ; r:id "outer/payroll" ; r:uses/r:id ?step }'

    answer = str(served.tools.graph.sparql_query(query))

    assert all(name in answer for name in ("flows/payIfFunded", "core/consent", "core/funds", "core/pay"))
    everything = str(served.toolbox("junior").graph.sparql_query("SELECT ?w { ?w a r:Workflow }"))
    assert "overview" in everything and "payIfFunded" not in everything and "payroll" not in everything
    assert served.tools.graph.validate_shacl("flows").conforms


def test_a_breaking_change_names_its_workflows_before_it_is_published(served, capsys):
    router, file = served.router, served.source("core", NEEDS_ACCOUNT, allow_http=True)
    broken = ("flows/payIfFunded", "outer/payroll")

    report = router.onboard(file, actor="admin")

    assert router.diff("core", file).impact.workflows == broken
    assert router.diff("core", file.with_name("spec.json")).impact.workflows == broken
    assert router.review.show(report.proposal).items[0].impact.workflows == broken
    diff = router.diff("core", file)
    echo_changes(diff.changes, diff.impact)
    assert capsys.readouterr().out.splitlines()[1] == "hurts    The workflows flows/payIfFunded, outer/payroll."
    assert "outer/payroll" in report.apis[0].warnings[0]
    assert len(router.review.retire("core", actor="admin").items[0].impact.workflows) == 4


def test_a_changed_body_is_shown_for_review(served):
    file = flows(served, "consent", "pay")

    item = served.router.review.show(served.router.onboard(file, name="flows", actor="admin").proposal).items[0]

    assert item.level == "review"
    assert any('-steps.funds.operation: "core/funds"' in change.message for change in item.changes)
    assert any("-steps.funds" in change.message for change in served.router.diff("flows", file).changes)


def test_a_workflow_becomes_a_write_with_its_step(bank):
    bank.add("core", PATHS)
    add_flows(bank)
    assert bank.tools.find("daily").candidates[0].operation.effect == "read"

    bank.add("core", PATHS, operations={"balance": {"effect": "write"}})

    assert bank.tools.describe("outer/daily").effect == "write"
    assert bank.tools.find("daily").candidates[0].operation.effect == "write"
    assert {operation.effect for operation in bank.router.operations("flows")} == {"write"}


def test_a_sync_holds_what_breaks_a_workflow_and_shacl_reports_a_lost_step(bank):
    bank.add("core", PATHS)
    add_flows(bank)
    bank.source("core", {path: item for path, item in PATHS.items() if path != "/funds"})

    [synced] = bank.router.sync("core").sources

    assert synced.status == "pending" and "flows/payIfFunded, outer/payroll" in synced.message
    bank.router.review.approve(synced.proposal, actor="reviewer")
    assert "no longer has" in bank.tools.graph.validate_shacl("flows").findings[0].message
