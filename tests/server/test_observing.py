import json
import logging

import pytest
from opentelemetry.sdk.trace import TracerProvider

from router.facade.services import Services
from router.facade.toolbox import Toolbox
from router.model.errors import StoreUnavailable
from router.server.telemetry import json_logs
from tests.support.bank import QUOTE
from tests.support.provider import reply
from tests.support.server import eventually, serving

CALL = {"name": "quotes/quote", "arguments": {"symbol": "PRIVATE"}}
TRACE = "0af7651916cd43dd8448eb211c80319c"


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.slow
def test_metrics_count_requests_and_calls_under_bounded_labels(bank):
    bank.add("quotes", QUOTE).answers(reply(), reply(status=400))
    with serving(bank.router) as served:
        agent = served.headers("agent")
        for _ in range(2):
            served.http.post("/v1/call", json=CALL, headers=agent)
        served.http.post("/mcp")
        served.http.request("PURGE", "/PRIVATE")
        text = served.http.get("/metrics", headers=served.headers("auditor")).text
    assert 'router_calls_total{api="quotes",outcome="ok"} 1.0' in text
    assert 'router_requests_total{method="POST",route="/v1/call",status="200"} 1.0' in text
    assert 'router_requests_total{method="OTHER",route="other",status="404"} 1.0' in text
    assert 'router_requests_total{method="POST",route="/mcp",status="401"} 1.0' in text
    assert "router_call_seconds_count 2.0" in text and "PRIVATE" not in text


def test_the_trace_reaches_the_provider_and_the_audit_but_the_token_does_not(bank):
    provider = bank.add("quotes", QUOTE)
    with serving(bank.router) as served:
        sent = {"traceparent": f"00-{TRACE}-b7ad6b7169203331-01", "baggage": "a=b", "tracestate": "a=b"}
        served.http.post("/v1/call", json=CALL, headers=served.headers("agent") | sent)
    headers = provider.requests[0].headers
    assert headers["traceparent"].startswith(f"00-{TRACE}-")
    assert not any(name in headers for name in ("authorization", "baggage", "tracestate"))
    assert bank.records(kind="outcome")[0].trace_id == TRACE


def test_embedded_a_call_joins_the_hosts_current_trace_if_there_is_one(bank):
    provider, tools = bank.add("quotes", QUOTE), bank.tools
    with TracerProvider(shutdown_on_exit=False).get_tracer("host").start_as_current_span("task") as span:
        tools.call_api("quotes/quote", {"symbol": "A"})
    tools.call_api("quotes/quote", {"symbol": "A"})
    trace = f"{span.get_span_context().trace_id:032x}"
    assert trace in provider.requests[0].headers["traceparent"] and "traceparent" not in provider.requests[1].headers
    assert [record.trace_id for record in bank.records(kind="outcome")] == [trace, None]


def test_an_unexpected_exception_gives_a_problem_and_a_log_without_its_text(bank, monkeypatch, capsys):
    monkeypatch.setattr(Toolbox, "call_api", failing(KeyError("PRIVATE")))
    with json_logs(), serving(bank.router) as served:
        logging.getLogger("library").warning("Bad input: PRIVATE")
        logging.getLogger("library").warning("Bad input: %s", "PRIVATE")
        response = served.http.post("/v1/call", json=CALL, headers=served.headers("agent"))
    log = capsys.readouterr().err
    assert (response.status_code, response.json()["code"]) == (500, "internal_error")
    assert "KeyError" in [json.loads(line).get("exception") for line in log.splitlines()]
    assert "PRIVATE" not in log + response.text


@pytest.mark.slow
def test_readiness_follows_the_database_and_tells_nothing(bank, monkeypatch):
    with serving(bank.router) as served:
        eventually(lambda: served.http.get("/readyz").status_code == 200)
        monkeypatch.setattr(Services, "check_database", failing(StoreUnavailable("Gone.")))
        eventually(lambda: served.http.get("/readyz").status_code == 503)
        assert served.http.get("/readyz").content == served.http.get("/healthz").content == b""


@pytest.mark.slow
def test_the_index_follows_another_replicas_revision_unasked(bank):
    index = bank.router._services.index
    with serving(bank.router):
        bank.open().onboard(bank.source("quotes", QUOTE))
        eventually(lambda: index._view and index._view.revision.apis())
        assert [api.name for api in index._view.revision.apis()] == ["quotes"]
