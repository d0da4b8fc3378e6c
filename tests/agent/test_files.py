"""Files pass between a model's calls by handle."""

import json
from base64 import b64encode, encodebytes

import pytest

from router import Router
from router.adapters import Dispatcher
from router.agent import files
from tests.support.bank import EVERYONE, operation
from tests.support.models import ScriptedModel
from tests.support.provider import reply
from tests.support.server import serving

PDF = b"%PDF-1.7\n" + bytes(range(256)) * 80
CSV = "\ufeffname,amount\r\nAda Lovelace,12.50\r\n".encode()
BINARY = {"type": "string", "format": "binary"}
MARKED = {"personal": {"name": "Name"}}
DOWNLOAD = {"/statement": {"get": operation("statement")}}


def upload(name, media_type, schema):
    return {f"/{name}": {"post": operation(name, requestBody={"content": {media_type: {"schema": schema}}})}}


ARCHIVE = (
    upload("whole", "application/octet-stream", BINARY)
    | upload("form", "multipart/form-data", {"type": "object", "properties": {"document": BINARY}})
    | upload("inline", "application/json", {"type": "object", "properties": {"document": {"type": "string"}}})
)


def download(content, media_type):
    headers = {"Content-Type": media_type, "Content-Disposition": 'attachment; filename="../march.pdf"'}
    return reply(content, headers=headers)


def call(dispatcher, name, **arguments):
    return json.loads(dispatcher.call("call_api", {"name": name, "arguments": arguments}).text)


@pytest.fixture
def archive(bank):
    return bank.add("archive", ARCHIVE).answers(reply({}))


@pytest.mark.parametrize("manifest", [{}, MARKED])
def test_a_download_is_uploaded_byte_for_byte(bank, archive, manifest):
    bank.add("bank", DOWNLOAD, **manifest).answers(download(PDF, "application/pdf"))
    model = ScriptedModel(
        "got = call_api('bank/statement')\nprint(got)",
        "call_api('archive/whole', {'body': got['data']})\n"
        "call_api('archive/form', {'body': {'document': got['file']}})\n"
        "call_api('archive/inline', {'body': {'document': got['file']['handle']}})\n"
        "final_answer('Filed')",
    )
    bank.tools.ask("File my statement", model=model)
    whole, form, inline = archive.requests
    assert whole.body == PDF
    assert b'filename="march.pdf"\r\nContent-Type: application/pdf\r\n\r\n' + PDF + b"\r\n--" in form.body
    assert inline.json == {"document": b64encode(PDF).decode()}
    assert "%PDF" not in model.prompts[1]


@pytest.mark.parametrize("media_type", ["text/csv", "application/octet-stream"])
@pytest.mark.parametrize("manifest", [{}, MARKED])
def test_text_is_read_masked_and_sent_on_whole(bank, archive, media_type, manifest):
    bank.add("bank", DOWNLOAD, **manifest).answers(download(CSV, media_type))
    dispatcher = Dispatcher(bank.tools)
    got = call(dispatcher, "bank/statement")
    assert got["data"].startswith("name,amount\r\n")
    assert ("Ada" in got["data"], "[Name:" in got["data"]) == (not manifest, bool(manifest))
    call(dispatcher, "archive/whole", body=got["file"]["handle"])
    assert archive.requests[0].body == CSV


@pytest.mark.parametrize(
    "text", [b64encode(PDF).decode(), encodebytes(PDF).decode(), "data:application/pdf;base64,JVBERg=="], ids=len
)
def test_base64_is_not_uploaded_as_if_it_were_the_file(bank, archive, text):
    dispatcher = Dispatcher(bank.tools)
    for name, body in (("archive/whole", text), ("archive/form", {"document": text})):
        assert "Base64" in call(dispatcher, name, body=body)["message"]
    assert not archive.requests
    assert call(dispatcher, "archive/form", body={"document": "Dear Ada,\nthank you."})["status"] == 200


def test_handles_belong_to_their_run_and_are_bounded(bank, archive, monkeypatch):
    bank.add("bank", DOWNLOAD).answers(download(PDF, "application/pdf"))
    monkeypatch.setattr(files, "MAX_BYTES", 2 * len(PDF))
    dispatcher = Dispatcher(bank.tools)
    first, _, last = (call(dispatcher, "bank/statement")["data"] for _ in range(3))
    assert "unknown" in call(dispatcher, "archive/whole", body=first)["message"]
    assert "unknown" in call(Dispatcher(bank.tools), "archive/whole", body=last)["message"]
    assert not archive.requests
    assert call(dispatcher, "archive/whole", body=last)["status"] == 200

    monkeypatch.setattr(files, "MAX_BYTES", 100)
    got = call(dispatcher, "bank/statement")
    assert (got["data"], "no handle" in got["notes"][-1]) == (None, True)


def test_policy_knows_what_a_file_may_carry(bank):
    rule = """@id("no-names") forbid (principal, action == Action::"call", resource in Api::"archive")
        when { context.carries.contains("Name") };"""
    bank.prod(EVERYONE, rule, bank=(DOWNLOAD, MARKED), archive=ARCHIVE)
    bank.provider("bank").answers(download(PDF, "application/pdf"))
    dispatcher = Dispatcher(bank.tools)
    assert call(dispatcher, "archive/whole", body=call(dispatcher, "bank/statement")["data"])["code"] == "denied"
    assert not bank.provider("archive").requests


@pytest.mark.slow
def test_a_remote_agent_sends_on_a_file_that_it_cannot_read(bank, archive):
    bank.add("bank", DOWNLOAD, **MARKED).answers(download(PDF, "application/pdf"))
    model = ScriptedModel("call_api('archive/whole', {'body': call_api('bank/statement')['data']})\nfinal_answer('ok')")
    with serving(bank.router) as served, Router.connect(served.url, served.token("agent")) as remote:
        remote.toolbox().ask("File my statement", model=model)
    assert archive.requests[0].body == PDF


@pytest.mark.slow
def test_over_mcp_a_handle_outlasts_its_request_and_is_its_callers_alone(bank, archive):
    bank.add("bank", DOWNLOAD).answers(download(PDF, "application/pdf"))
    with serving(bank.router) as served:
        own, other = served.token("agent", name="own"), served.token("agent", name="other")

        def over_mcp(token, name, **arguments):
            params = {"name": "call_api", "arguments": {"name": name, "arguments": arguments}}
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            headers = {"authorization": f"Bearer {token}", "accept": "application/json, text/event-stream"}
            result = served.http.post("/mcp", json=message, headers=headers).json()["result"]
            return json.loads(result["content"][0]["text"])

        handle = over_mcp(own, "bank/statement")["data"]
        assert "unknown" in over_mcp(other, "archive/whole", body=handle)["message"]
        over_mcp(own, "archive/whole", body=handle)
    assert [request.body for request in archive.requests] == [PDF]


def test_an_upload_that_waits_for_confirmation_is_sent_whole_after_a_restart(bank, archive):
    bank.add("bank", DOWNLOAD, **MARKED).answers(download(PDF, "application/pdf"))
    model = ScriptedModel("call_api('archive/form', {'body': {'document': call_api('bank/statement')['data']}})")
    answer = bank.tools.ask("File my statement", model=model, writes="confirm")
    assert "march.pdf" in answer.confirmation.text
    assert len(answer.confirmation.text) < 1000
    bank.restart()
    bank.tools.confirm(answer.confirmation.id)
    assert PDF in archive.requests[0].body


def test_a_file_with_a_class_that_policy_withholds_has_no_handle(bank):
    rule = '@id("hidden") forbid (principal, action == Action::"reveal", resource);'
    bank.prod(EVERYONE, rule, bank=(DOWNLOAD, MARKED))
    bank.provider("bank").answers(download(PDF, "application/pdf"))
    got = call(Dispatcher(bank.tools), "bank/statement")
    assert (got["data"], "file" in got) == (None, False)
