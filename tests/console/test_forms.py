"""What every form has: it acts once, its answer is fetched with GET, and what it keeps is private."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from router.facade.router import services_of
from router.server.console.state import StateStore
from router.server.console.wording import for_the_console
from tests.support.bank import EVERYONE, QUOTE
from tests.support.server import serving, signed_in


def hidden_fields(page):
    return dict(re.findall(r'name="(csrf|once)" value="([^"]+)"', page.text))


@pytest.fixture
def change(bank):
    bank.prod(EVERYONE)
    report = bank.router.onboard(bank.source("quotes", QUOTE, allow_http=True), actor="author")
    return f"/console/review/changes/{report.proposal}"


@pytest.mark.slow
def test_a_form_sent_to_two_replicas_at_once_acts_once(bank, change):
    with serving(bank.router) as one, serving(bank.open()) as other, signed_in(one, "approver") as client:
        fields = hidden_fields(client.get(change)) | {"verdict": "approve"}
        with ThreadPoolExecutor() as pool:
            pages = list(pool.map(lambda served: client.post(served.url + change, data=fields), [one, other] * 2))
        assert [(page.status_code, page.url.path) for page in pages] == [(200, change)] * 4
        assert [api.name for api in bank.router.apis()] == ["quotes"]

        assert client.post(change, data=fields | {"verdict": "reject", "reason": "No"}).status_code == 409


@pytest.mark.slow
def test_a_refusal_is_fetched_again_by_its_own_session_until_an_erasure(bank, change):
    with serving(bank.router) as served, signed_in(served, "approver") as client:
        page = client.submit(change, verdict="reject", reason="")
        again = client.get(page.url)
        assert (page.request.method, page.status_code, again.status_code) == ("GET", 400, 400)
        assert 'role="alert"' in again.text
        assert "reason=" not in again.text and "--reason" not in again.text
        assert hidden_fields(page)["once"] != hidden_fields(again)["once"]
        with signed_in(served, "approver") as other:
            assert other.get(page.url).status_code == 404

        bank.router.audit.erase(user="someone", reason="Asked", actor="operator")

        assert "no longer kept" in client.get(page.url).text


def test_drafts_outlast_scratch_values_and_each_is_its_owners(bank):
    services = services_of(bank.router)
    scratch, drafts = StateStore(services, "ada"), StateStore(services, "ada", holds_drafts=True)
    stranger = StateStore(services, "bo", holds_drafts=True)
    brief, id = scratch.save("note", "Okafor"), drafts.save("note", "Okafor")
    assert stranger.read("note", id) is None
    assert stranger.save("note", "Other", id) != id
    assert b"Okafor" not in b"".join(file.read_bytes() for file in bank.home.glob("router.db*"))

    bank.clock.advance(hours=2)
    assert (scratch.read("note", brief), drafts.all("note")) == (None, {id: "Okafor"})
    for number in range(50):
        bank.clock.advance(seconds=1)
        drafts.save("note", number)
    assert list(drafts.all("note").values()) == list(range(49, -1, -1))


@pytest.mark.parametrize(
    ("hint", "shown"),
    [
        ("Pass reason=, or --reason in the terminal. Keep it short.", "Write one in the Reason field. Keep it short."),
        ("`router review list` shows the ids.", "Review lists the proposals."),
        ("Pass limit=20.", "Correct it and try again."),
        ("Run `router policy load FILE`.", "For an operator: Run `router policy load FILE`."),
        ("Write one to a line, as in desk=treasury.", "Write one to a line, as in desk=treasury."),
    ],
)
def test_a_hint_names_what_the_reader_can_do(hint, shown):
    assert for_the_console(hint) == shown
