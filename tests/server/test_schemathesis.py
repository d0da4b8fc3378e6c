import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode

from tests.support.bank import PAY
from tests.support.server import serving


@pytest.mark.slow
def test_no_request_generated_from_our_own_document_gives_a_500(bank, monkeypatch):
    # Its fast generator calls a method that jsonschema-rs 0.66 no longer has. None selects its general one.
    monkeypatch.setattr("schemathesis.specs.openapi._hypothesis._canonical_strategy_or_none", lambda *_: None)
    bank.configure('[server]\nrate_limit = "100000/minute"')
    bank.add_quotes("quotes")
    bank.add("payments", PAY)
    failures, tried = {}, set()
    with serving(bank.router) as served:
        headers = served.headers("agent", "admin", "approver", "auditor")
        schema = schemathesis.openapi.from_dict(served.http.get("/openapi.json").json())
        operations = [result.ok() for result in schema.get_all_operations()]

        def send(case):
            tried.add(case.operation.label)
            response = case.call(base_url=served.url, headers=headers, timeout=60)
            if response.status_code == 500:
                failures[case.operation.label] = (case.path_parameters, case.query, case.body)

        quick = settings(max_examples=10, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        for operation in operations:
            cases = operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)
            quick(given(cases)(lambda case: send(case)))()
    assert not failures
    assert tried == {operation.label for operation in operations} and "POST /v1/call" in tried
