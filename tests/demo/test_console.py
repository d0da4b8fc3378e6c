import sys
import tempfile
from types import SimpleNamespace

import httpx
import pytest

from router import Router
from router.demo.run import RUN, with_console
from router.demo.tour import take_tour
from tests.support.server import form_token, sign_in


@pytest.mark.slow
def test_the_console_has_something_on_every_page_and_its_key_can_decide(providers, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with (
        with_console(take_tour(providers, serving=True), providers) as tour,
        httpx.Client(base_url=tour.console_url.partition("/console")[0], trust_env=False) as client,
        Router.open(tour.home, variables=False) as router,
    ):
        sign_in(client, tour.console_key)
        (change,), (call,) = router.review.list(), router.approvals.list("pending")
        assert change.level == "breaking"
        assert {"ok", "throttled", "denied"} <= {one.outcome for one in router.audit.records(run_id=RUN)}
        assert change.id in client.get("/console/sync").text
        for page in (f"/console/review/calls/{call.id}", f"/console/review/changes/{change.id}"):
            fields = {"csrf": form_token(client.get(page)), "verdict": "approve"}
            assert client.post(page, data=fields).status_code == 303
        assert [one.id for one in router.operations("finnhub")] == ["finnhub/quote"]


@pytest.mark.slow
def test_without_the_server_extra_it_says_how_to_get_it_and_still_serves(cli, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setitem(sys.modules, "fastapi", None)
    monkeypatch.setattr("router.demo.run.time", SimpleNamespace(sleep=interrupt))
    monkeypatch.setattr("router.demo.run.signal.signal", lambda *_: None)
    status, output, errors = cli("demo", "--serve")
    assert status == 0
    assert "kg-api-router[server]" in errors
    assert "call Holdings" in output and "/console" not in output
