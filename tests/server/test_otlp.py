"""Spans as a collector gets them from `router serve`."""

import os
import subprocess
import sys

import httpx
import pytest

from tests.support.bank import QUOTE
from tests.support.provider import reply

TRACE = "0af7651916cd43dd8448eb211c80319c"


@pytest.mark.slow
def test_a_stop_sends_the_collector_the_last_spans_and_nothing_private(bank):
    pytest.importorskip("opentelemetry.exporter.otlp.proto.http")
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    bank.add("quotes", QUOTE)
    bank.restart()
    collector = bank.provider("collector").answers(reply(b"", headers={"Content-Type": "application/x-protobuf"}))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    environment |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.origin, "OTEL_BSP_SCHEDULE_DELAY": "600000"}
    command = [sys.executable, "-m", "router", "--home", bank.home, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment | {"no_proxy": "*"}) as process:
        try:
            url, token = (process.stdout.readline().split()[-1] for _ in range(2))
            headers = {"Authorization": f"Bearer {token}", "traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}
            call = {"name": "quotes/quote", "arguments": {"symbol": "PRIVATE"}}
            httpx.post(f"{url}/v1/call?note=PRIVATE", json=call, headers=headers, trust_env=False, timeout=60)
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()

    [export] = collector.requests
    [service] = ExportTraceServiceRequest.FromString(export.body).resource_spans
    spans = {span.name: span for scope in service.scope_spans for span in scope.spans}
    assert export.path == "/v1/traces"
    assert {one.key: one.value.string_value for one in service.resource.attributes}["service.name"] == "kg-api-router"
    assert spans["GET quotes/quote"].parent_span_id == spans["POST /v1/call"].span_id
    assert spans["POST /v1/call"].trace_id.hex() == TRACE
    assert b"PRIVATE" not in export.body and token.encode() not in export.body
