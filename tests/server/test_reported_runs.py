"""A model that runs in the client's process, and what the server's log keeps of it."""

import pytest

from router import Router
from tests.support.bank import refused
from tests.support.models import ScriptedModel
from tests.support.server import serving


@pytest.fixture
def served(bank):
    bank.configure("[server]\nmax_request_bytes = 5000")
    with serving(bank.router) as served:
        yield served


@pytest.fixture
def tools(served):
    with Router.connect(served.url, served.token("agent", name="advisor")) as remote:
        yield remote.toolbox()


def test_the_log_tells_a_clients_report_from_what_the_server_saw(bank, tools):
    tools.ask("Well?", model=ScriptedModel("final_answer(1)"))
    with refused("no_plan"):
        tools.ask("Well?")

    records = bank.records(kind=["ask", "answer"])
    assert [one.details.get("reported_by") for one in records] == ["client", "client", None, None]
    assert "client" in str(bank.router.compliance.explain(records[0].id).chapters[0].sentences)


def test_a_question_that_is_refused_never_reaches_the_model(bank, tools):
    model = ScriptedModel("final_answer(1)")
    bank.router.suspensions.add("agent", "advisor", reason="incident")
    with refused("denied"):
        tools.ask("Well?", model=model, catalog=True)

    assert model.prompts == bank.records(kind="ask") == []


def test_an_answer_too_large_to_report_is_still_given_and_its_absence_recorded(bank, tools):
    assert tools.ask("Well?", model=ScriptedModel('final_answer("x" * 6000)')).answer == "x" * 6000
    [record] = bank.records(kind="answer")
    assert (record.outcome, record.details["left_out"]) == ("ok", True)


@pytest.mark.parametrize(("last", "code"), [("final_answer(1)", "audit_unavailable"), (OSError(), "agent_failed")])
def test_an_end_that_cannot_be_reported_does_not_pass_for_a_run_that_never_began(bank, tools, last, code):
    def revoke(_):
        bank.router.keys.revoke(bank.router.keys.list()[0].id)

    with refused(code) as caught:
        tools.ask("Well?", model=ScriptedModel("x = 1", last), on_step=revoke)

    assert [one.kind for one in bank.records(run_id=caught.value.run_id)] == ["ask"]


@pytest.mark.parametrize(
    ("run", "body"),
    [(None, {}), ("r", {"outcome": "Okafor"}), ("r", {"model": "m" * 201}), ("r", {"reported_by": "server"})],
)
def test_a_report_needs_a_run_and_cannot_put_what_it_likes_in_clear(bank, served, run, body):
    headers = served.headers("agent") | ({"Router-Run-Id": run} if run else {})
    response = served.http.post("/v1/reported/answer", json={"model": "m", "outcome": "ok"} | body, headers=headers)

    assert (response.status_code, bank.records(kind="answer")) == (400, [])
