"""One pass of the administrator's, the reviewer's and the compliance officer's work on PostgreSQL."""

import subprocess
from datetime import timedelta

from router import Caller, Router
from tests.replicas.cluster import new_home
from tests.support.bank import EVERYONE, EXAMPLES, PAY, QUOTE, operation, refused
from tests.support.embeddings import knowing, texts

FACTS = {"facts": {"amount": {"money": "body.amount", "currency": "body.currency"}}}
CALLER = Caller(agent="advisor", user="u17")


def test_catalog_is_synced_reviewed_and_rolled_back(bank, cli):
    bank.prod(EVERYONE, quotes=QUOTE)
    router = bank.router
    bank.source("quotes", {"/news": {"get": operation("news", summary="Headlines")}}, allow_http=True)

    router.sync(actor="scheduler")
    [proposal] = router.review.list()
    assert router.review.show(proposal.id).items[0].name == "quotes"
    router.review.approve(proposal.id, actor="reviewer")
    assert bank.tools.find("headlines").candidates[0].operation.id == "quotes/news"
    bank.approved(router.review.rollback("quotes", actor="admin"))
    retiring = router.review.retire("quotes", actor="admin")
    router.review.reject(retiring.proposal, reason="in use", actor="reviewer")

    assert [one.id for one in router.operations()] == ["quotes/quote"]
    assert [one.state for one in router.review.versions("quotes")] == ["served", "declined"]
    assert (len(router.sync_reports()), len(router.review.history())) == (1, 4)
    assert router.sparql("SELECT * WHERE { ?s ?p ?o } LIMIT 1", at=bank.clock.now()).rows
    status, output, _ = cli("doctor")
    assert status == 0 and "PostgreSQL" in output


def test_audit_is_queried_held_erased_and_expired(bank):
    config = {"cost_per_request": "0.01 USD", "data_classification": "restricted"}
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", quotes=(QUOTE, config), pay=(PAY, FACTS))
    router, tools = bank.router, bank.router.toolbox(CALLER)
    audit, compliance = router.audit, router.compliance
    call = tools.call_api("quotes/quote", {"symbol": "AAPL"}).audit_id
    bank.toolbox(user="u18").call_api("quotes/quote", {"symbol": "MSFT"})
    with refused("approval_required") as waiting:
        tools.call_api("pay/pay", {"body": {"amount": 5000, "currency": "GBP", "to": "Okafor"}}, idempotency_key="k")
    tools.resume(router.approve(waiting.value.approval_id, actor="sam").id)
    router.suspensions.add("api", "quotes", reason="incident", actor="ops")
    with refused("denied"):
        tools.call_api("quotes/quote", {"symbol": "AAPL"})
    router.suspensions.lift("api", "quotes", actor="ops")

    assert {one.agent for one in compliance.callers(api="quotes")} == {"advisor"}
    assert compliance.spend() and compliance.reach(actor="dpo") and list(compliance.denials())
    assert compliance.deprecated() == audit.unsettled() == []
    assert "AAPL" in str(compliance.explain(call, reveal=True, reason="case", actor="dpo"))
    assert "quotes/quote" in str(compliance.replay(call, actor="dpo"))
    assert "quotes/quote" in str(compliance.simulate(EXAMPLES / "payments.cedar", actor="dpo"))
    assert call in "".join(compliance.export("csv", value="AAPL"))

    hold = audit.holds.add(user="u17", reason="case", actor="counsel")
    with refused("denied"):
        audit.erase(user="u17", reason="request", actor="dpo")
    audit.holds.release(hold.id, reason="closed", actor="counsel")
    assert audit.erase(value="Okafor", reason="request", actor="dpo").stored_calls
    assert audit.erase(user="u17", reason="request", actor="dpo").records
    assert bank.records(value="AAPL") == bank.records(value="Okafor") == []
    bank.clock.advance(days=8 * 365)
    assert audit.expire(actor="scheduler").records
    assert bank.records(value="MSFT") == []
    audit.bundle(None, bank.clock.now() + timedelta(days=1), bank.folder / "evidence.zip")
    assert audit.verify(audit.checkpoint()).ok


def test_dump_is_restored_and_a_new_home_embeds_nothing_again(bank, postgres, database_url, monkeypatch):
    monkeypatch.delenv("ROUTER_SEARCH_MODEL")
    model = bank.provider("model").answers(knowing(["price", "worth"], ["payment"]))
    bank.prod(EVERYONE, settings=f'search = {{model = "tiny", base_url = "{model.origin}"}}', quotes=QUOTE, pay=PAY)
    call = bank.tools.call_api("quotes/quote", {"symbol": "AAPL"}).audit_id
    token = bank.router.keys.create("advisor", roles=["agent"], actor="ops")[1]
    checkpoint, dump, restored = (
        bank.router.audit.checkpoint(),
        bank.folder / "router.dump",
        postgres.create("restored"),
    )
    assert texts(model.requests)
    model.requests.clear()

    subprocess.run([postgres.programs / "pg_dump", "--format=custom", "--file", dump, database_url], check=True)
    restore = [postgres.programs / "pg_restore", "--no-owner", "--single-transaction", "--dbname", restored, dump]
    subprocess.run(restore, check=True)

    monkeypatch.setenv("ROUTER_DATABASE_URL", restored)
    with Router.open(new_home(bank.home, bank.folder / "restored"), clock=bank.clock) as router:
        assert router.toolbox(CALLER).find("worth").candidates[0].operation.id == "quotes/quote"
        assert set(texts(model.requests)) == {"worth"}
        assert router.toolbox(CALLER).call_api("quotes/quote", {"symbol": "MSFT"}).status == 200
        assert {record.call_id for record in router.audit.records(value="AAPL")} == {call}
        assert router.keys.verify(token).name == "advisor"
        assert router.audit.verify(checkpoint).ok
