"""The page of evidence: what it shows, what it keeps back, and what its verification notices."""

import hashlib
import io
import re
import sqlite3
from base64 import b64decode
from contextlib import closing
from datetime import timedelta
from html.parser import HTMLParser
from pathlib import Path

import pytest
from PIL import Image

from router import Caller
from router.audit import Event, chain, verify_bundle
from router.compliance.evidence import subjects
from router.testing import ScriptedModel
from tests.support.bank import operation, refused
from tests.support.mcp_client import Agent, User
from tests.support.provider import hang_up, reply
from tests.support.server import serving, signed_in

PAYEE = "Ottoline Farquhar"
REVEAL = {"reveal": True, "reason": "case 7", "actor": "officer"}
BINARY = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
DOCUMENTS = {"/statement": {"get": operation("statement"), "post": operation("store", requestBody=BINARY)}}
PAY = "call_api('payments/pay', {'body': {'amount': '77.77', 'currency': 'GBP', 'payee': '%s'}})"
MARKUP = '</pre><script>alert(1)</script><img src=x onerror="alert(1)">'


class Page(HTMLParser):
    """A page as its reader meets it: the text of each section, and every element."""

    def __init__(self, content):
        super().__init__()
        self.content, self.text, self.elements, self._section = content, {"head": ""}, [], "head"
        self.feed(content.decode())
        self.text = {name: " ".join(text.split()) for name, text in self.text.items()}

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._section = dict(attributes).get("id", self._section)

    def handle_data(self, data):
        self.text[self._section] = f"{self.text.get(self._section, '')} {data}"

    def embedded(self, tag, attribute):
        return [b64decode(one[attribute].partition(",")[2]) for name, one in self.elements if name == tag]


def verified(bank, content):
    return verify_bundle(bank.write("page.html", content), bank.router.audit.public_key())


def page_of(bank, id, **options):
    content = bank.router.compliance.evidence(id, **options)
    assert verified(bank, content).ok
    return Page(content)


def drawn(format):
    Image.new("RGB", (120, 80), "red").save(file := io.BytesIO(), format)
    return file.getvalue()


def tamper(bank, statement, *values):
    with closing(sqlite3.connect(bank.home / "router.db")) as database, database:
        assert database.execute(statement, values).rowcount


@pytest.fixture
def paid(desk):
    """The id of a payment that was searched for, held, approved and resumed."""
    tools = desk.bank.router.toolbox(Caller(agent="treasury", user="u17"), run_id="run/1")
    tools.find(f"make a payment to {PAYEE}")
    approval_id = desk.stopped("approval_required", "5000.00", tools, payee=PAYEE).approval_id
    desk.bank.router.approvals.approve(approval_id, actor="supervisor")
    return desk.bank.toolbox("treasury", user="u17").resume(approval_id).audit_id


def test_a_payment_is_told_with_the_rule_as_it_stood_and_no_personal_value(bank, desk, paid):
    desk.forbid(desk.over("9.0"))
    desk.pay("1.00", bank.toolbox("bystander"))
    page = page_of(bank, paid)

    assert 'decimal("1000.0")' in page.text["rules"] and '"9.0"' not in page.text["rules"]
    assert "supervisor approved it" in page.text["approval"] and "ok, HTTP 201" in page.text["outcome"]
    assert re.search("treasury for u17.*searched.*payments/pay.*rule large.*approved by supervisor", page.text["path"])
    assert not re.search(b"Ottoline|5000.00|bystander", page.content)
    assert "nothing was sent" not in page.text["outcome"]
    assert not bank.records(kind="reveal")


def test_personal_values_need_a_reason_are_recorded_and_can_be_erased(bank, paid):
    with refused("invalid_arguments"):
        bank.router.compliance.evidence(paid, reveal=True)
    page = page_of(bank, paid, **REVEAL)

    assert PAYEE in page.text["question"] and "5000.00" in page.text["records"] and PAYEE not in page.text["proof"]
    assert [(one.actor, one.details["reason"]) for one in bank.records(kind="reveal")] == [("officer", "case 7")]

    bank.router.audit.erase(user="u17", reason="request 4")
    page = page_of(bank, paid, **REVEAL)

    assert PAYEE.encode() not in page.content and "was erased" in page.text["question"]


@pytest.mark.slow
def test_every_change_to_the_page_is_noticed(bank, paid):
    content = bank.router.compliance.evidence(paid)
    changes = {
        "after it was signed": [(b"supervisor approved", b"nobody approved"), (b"1000.0", b"9000.0")],
        "do not match the checkpoint": [(b'"actor":"supervisor"', b'"actor":"someone"')],
        "does not end in its signature": [(b" -->\n", b" -->\n<p>Void</p>"), (content[-200:], b"")],
        "damaged": [(b'"excerpts":[', b'"excerpts":[],"x":['), (b'<pre id="proof">', b"<pre>")],
    }
    for fault, replacements in changes.items():
        for old, new in replacements:
            assert fault in verified(bank, content.replace(old, new)).fault

    assert verified(bank, b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n")).subject == f"call {paid}"
    bank.router.audit.rotate_key(retire=True)
    assert "not signed with this key" in verified(bank, content).fault
    assert verify_bundle(bank.folder / "page.html", bank.router.audit.public_key(retired=True)).ok
    assert PAYEE in page_of(bank, paid, **REVEAL).text["records"]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE audit_records SET body = CAST(body || ' ' AS BLOB) WHERE kind = 'approval'",
        "UPDATE audit_checkpoints SET at = at + 1",
    ],
)
def test_nothing_is_signed_or_revealed_if_the_chain_was_changed(bank, paid, statement):
    bank.router.audit.checkpoint()
    tamper(bank, statement)

    with refused("audit_unavailable", "router audit verify"):
        bank.router.compliance.evidence(paid, **REVEAL)
    assert not bank.records(kind="reveal")


@pytest.mark.slow
def test_what_a_retired_key_signed_counts_only_if_the_whole_log_verifies(bank, paid):
    bank.router.audit.checkpoint()
    bank.router.audit.rotate_key(retire=True)
    tamper(
        bank, "UPDATE audit_links SET hash = ? WHERE position = (SELECT max(position) FROM audit_links)", chain.START
    )

    with refused("audit_unavailable", "No evidence is signed"):
        bank.router.compliance.evidence(paid)


@pytest.mark.slow
def test_an_archived_run_is_told_and_a_missing_file_is_named(bank, paid):
    before = page_of(bank, "run/1")
    bank.clock.advance(days=400)
    [archive] = bank.router.audit.archives.add(bank.clock.now() - timedelta(days=2)).files

    assert "ok, HTTP 201" in before.text["outcome"]
    assert page_of(bank, "run/1").text["records"] == before.text["records"]
    assert PAYEE in page_of(bank, paid, **REVEAL).text["records"]
    (bank.router.audit.archives.folder / archive.file).unlink()
    for id in (paid, "run/1"):
        with refused("not_found", archive.file):
            bank.router.compliance.evidence(id)


@pytest.mark.slow
def test_a_denial_a_fallback_and_a_reconciled_write(bank, desk):
    desk.quotes("banned", "0.001 USD")
    desk.quotes("cheap", "0.01 USD").answers(reply({}, 429, {"Retry-After": "600"}))
    desk.quotes("dear", "0.25 USD")
    desk.forbid('@id("ban") forbid (principal, action == Action::"call", resource in Api::"banned");')
    desk.provider.answers(hang_up)
    tools = bank.router.toolbox(Caller(agent="advisor"), run_id="mixed")
    quoted = tools.call_api("PriceTick", {"ticker": "AAPL"}).audit_id
    lost = desk.stopped("outcome_unknown", "1.00", tools).details["audit_id"]
    bank.router.audit.reconcile(lost, applied=True, reason="on the statement")
    page = page_of(bank, quoted, run=True)

    assert re.search("PriceTick.*banned/quote.*denied.*cheap/quote.*429.*dear/quote.*ok, HTTP 200", page.text["path"])
    assert 'Api::"banned"' in page.text["rules"] and "fallback from cheap/quote" in page.text["records"]
    assert "applied, as reconciled" in page.text["outcome"]


@pytest.mark.slow
def test_a_workflow_shows_its_steps_and_the_file_among_its_outputs(bank, desk):
    desk.provider.answers(reply(b"\0receipt", 201, {"Content-Type": "application/zip"}))
    body = {"contentType": "application/json", "payload": {"amount": "1.00", "currency": "GBP"}}
    step = {"stepId": "transfer", "operationId": "pay", "requestBody": body, "outputs": {"file": "$response.body"}}
    workflow = {"workflowId": "settle", "steps": [step], "outputs": {"receipt": "$steps.transfer.outputs.file"}}
    sources = [{"name": "payments", "url": "spec.json", "type": "openapi"}]
    document = {"arazzo": "1.0.1", "info": {"title": "Flows", "version": "1"}, "sourceDescriptions": sources}
    bank.router.onboard(bank.write("flows.arazzo.json", document | {"workflows": [workflow]}), name="flows")
    run_id = bank.tools.call_api("flows/settle").audit_id
    page = page_of(bank, bank.records(kind="intent")[0].call_id, **REVEAL)

    assert f"a call to flows/settle Call {run_id}" in page.text["head"]
    assert re.search("workflow flows/settle.*step transfer.*payments/pay.*201", page.text["path"])
    assert page.embedded("a", "href") == [b"\0receipt"]


def test_text_stays_text_and_nothing_is_loaded(bank, desk):
    desk.forbid(f'@id("odd") permit (principal, action, resource) when {{ true // {MARKUP}\n }};')
    tools = bank.router.toolbox(Caller(agent=MARKUP, user="名前 &amp; <b>"), run_id=MARKUP)
    tools.find(f"payment {MARKUP}\r\u202e")
    desk.pay("1.00", tools, payee=MARKUP)
    page = page_of(bank, MARKUP, reveal=True, reason=MARKUP)

    assert all(MARKUP in page.text[section] for section in ("head", "question", "rules", "records"))
    assert not {"script", "img", "b"} & {tag for tag, _ in page.elements}
    assert not {"src", "href", "onerror"} & {name for _, attributes in page.elements for name in attributes}
    assert "\u202e".encode() not in page.content and b"default-src 'none'" in page.content


@pytest.mark.slow
@pytest.mark.parametrize("manifest", [{}, {"personal": {"name": "Name"}}])
def test_a_conversation_previews_the_file_that_it_holds(bank, manifest):
    pdf = drawn("PDF")
    bank.add("documents", DOCUMENTS, **manifest).answers(reply(pdf, headers={"Content-Type": "application/pdf"}))
    chat = bank.router.toolbox(Caller(agent="advisor", user="u17"), run_id="host-run").conversation()
    chat.ask("Get my statement", model=ScriptedModel("call_api('documents/statement')\nfinal_answer('Fetched')"))
    hidden, page = page_of(bank, chat.id), page_of(bank, chat.id, **REVEAL)
    [preview] = page.embedded("img", "src")
    red, green, _ = Image.open(io.BytesIO(preview)).getpixel((50, 50))

    assert red > 240 > 20 > green and page.embedded("a", "href") == [pdf]
    assert "Get my statement" in page.text["question"] and "Fetched" in page.text["outcome"]
    assert hashlib.sha256(pdf).hexdigest() in hidden.text["files"] and b";base64," not in hidden.content
    assert "Get my statement" in page_of(bank, bank.records(kind="intent")[0].call_id, **REVEAL).text["question"]

    bank.router.audit.erase(user="u17", reason="request 4")
    page = page_of(bank, "host-run", **REVEAL)
    assert "Only its digest remains" in page.text["files"] and b";base64," not in page.content


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "said"),
    [(drawn("PNG"), "A preview"), (b"%PDF-1.7 cut short", "No preview"), (b"<svg><script/></svg>", "neither a PDF")],
    ids=["image", "damaged", "svg"],
)
def test_an_upload_that_waited_for_approval_is_held(bank, desk, content, said):
    bank.add("documents", DOCUMENTS).answers(reply({}))
    desk.forbid('@id("hold") forbid (principal, action == Action::"call_unattended", resource);')
    with refused("approval_required") as stopped:
        bank.tools.call_api("documents/store", {"body": content})
    page = page_of(bank, stopped.value.approval_id, **REVEAL)

    assert said in page.text["files"] and page.embedded("a", "href") == [content]
    assert b"<script" not in page.content


@pytest.mark.slow
def test_a_file_is_shown_only_while_it_is_held(bank):
    bank.add("documents", DOCUMENTS).answers(reply(b"\0receipt", headers={"Content-Type": "application/zip"}))
    gone = bank.tools.call_api("documents/store", {"body": b"\0letter"}).audit_id
    kept = bank.tools.call_api("documents/store", {"body": b"\0letter"}, idempotency_key="k").audit_id

    assert page_of(bank, gone, **REVEAL).text["files"].count("no longer holds") == 2
    assert page_of(bank, kept, **REVEAL).embedded("a", "href") == [b"\0receipt"]


@pytest.mark.slow
def test_a_conversation_ends_with_its_confirmed_payment_and_leaves_out_other_users(bank, desk):
    chats = [bank.router.toolbox(Caller(agent="advisor", user=user), run_id="day").conversation() for user in "ab"]
    for chat, payee in zip(chats, (PAYEE, "Someone Else"), strict=True):
        chat.ask(f"Pay {payee}", model=ScriptedModel(PAY % payee))
        chat.confirm()
    hidden, page = page_of(bank, chats[0].id), page_of(bank, chats[0].id, **REVEAL)

    assert "advisor reported that its user a confirmed it" in hidden.text["approval"]
    assert re.search(f"Please confirm.*{PAYEE}.*ok, HTTP 201", page.text["outcome"])
    assert not re.search(rb"Ottoline|77\.77 |\"77\.77", hidden.content) and b"Someone Else" not in page.content
    assert "Someone Else" in page_of(bank, "day", **REVEAL).text["question"]


@pytest.mark.slow
def test_the_code_of_an_mcp_client_stands_in_for_the_question(bank, desk):
    with serving(bank.router) as served:
        result = Agent(served, User("accept"), name="coder").run(PAY % PAYEE, "key-1")
    hidden, page = page_of(bank, result["run_id"]), page_of(bank, result["writes"][0]["audit_id"], **REVEAL)

    assert PAY % PAYEE in page.text["question"] and "ok, HTTP 201" in page.text["outcome"]
    assert "confirmed, by the agent's user" in hidden.text["path"] and b"Ottoline" not in hidden.content


def test_a_page_that_release_0_2_0_wrote_still_verifies():
    """Never write these two files again: auditors hold pages like this one."""
    page = Path(__file__).with_name("evidence-0.2.0.html")
    found = verify_bundle(page, page.with_suffix(".pub").read_text())

    assert found.ok and found.subject.startswith("call ")


def test_unknown_ids_and_long_runs_are_refused(bank, monkeypatch):
    monkeypatch.setattr(subjects, "MOST_RECORDS", 2)
    for run_id in ("long", "long", "long", None):
        alone = bank.router.audit.write(Event(kind="ask", agent="advisor", run_id=run_id))

    assert "No call was made" in page_of(bank, alone).text["path"]
    with refused("not_found", "not part of a run"):
        bank.router.compliance.evidence(alone, run=True)
    with refused("not_found", "run or conversation"):
        bank.router.compliance.evidence("nothing")
    with refused("invalid_arguments", "too many"):
        bank.router.compliance.evidence("long")


@pytest.mark.slow
def test_the_command_writes_a_private_file_and_verifies_it(bank, paid, cli):
    file, key = bank.folder / "case.html", bank.write("router.pem", bank.router.audit.public_key())

    assert cli("audit", "explain", paid, "--html", file)[0] == 0
    assert file.stat().st_mode & 0o077 == 0
    assert (
        f"The page verifies: 5 records, about the call {paid}" in cli("audit", "verify-bundle", file, "--key", key)[1]
    )
    file.write_bytes(file.read_bytes().replace(b"HTTP 201", b"HTTP 500"))
    assert cli("audit", "verify-bundle", file, "--key", key)[0] == 1
    assert "cannot be written" in cli("audit", "explain", paid, "--html", bank.folder / "no" / "case.html")[2]


@pytest.mark.slow
def test_the_console_offers_the_page_to_auditors(bank, paid):
    address = "/console/audit/evidence?id=run%2F1&run=true"
    with serving(bank.router) as served:
        with signed_in(served, "auditor", name="officer") as client:
            assert address.replace("&", "&amp;") in client.get("/console/audit/run?id=run/1").text
            plain, revealed = client.submit(address), client.submit(address, reason="case 7")
        with signed_in(served, "approver") as client:
            assert client.submit(address).status_code == 403

    assert "attachment" in plain.headers["content-disposition"] and verified(bank, plain.content).ok
    assert PAYEE not in plain.text and PAYEE in revealed.text
    assert [record.actor for record in bank.records(kind="reveal")] == ["officer"]
