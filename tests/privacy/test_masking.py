"""A model sees tokens; the provider and the user see values."""

import json
import random
import re
from decimal import Decimal

import pytest
from pydantic import BaseModel, field_validator

from router import Caller, Router
from router.adapters import Dispatcher
from router.model.runs import directed_by_a_model
from router.privacy import classes_in
from tests.support.bank import operation, parameter, refused
from tests.support.models import ScriptedModel
from tests.support.provider import reply
from tests.support.server import serving

IBAN, OTHER_IBAN = "GB29NWBK60161331926819", "DE89370400440532013000"
PAYEES = [
    {"name": "John Smith", "iban": IBAN, "note": "Rent for JOHN SMITH", "limit": Decimal("10.50")},
    {"name": "Zoë Johnson", "iban": OTHER_IBAN, "note": "zoe@example.org, +44 7700 900123", "limit": 5},
]
SECRETS = ("john smith", "zoë", IBAN.lower(), OTHER_IBAN.lower(), "zoe@", "900123")
SHORT = {"name": "code", "in": "query", "schema": {"type": "string", "enum": ["a"]}}
PATHS = {
    "/payees": {"get": operation("list", parameter("q"), SHORT)},
    "/payments": {"post": operation("pay", body=True)},
}
MARKS = {"**.name": "Name", "**.iban": "Iban"}
WITHHOLD_IBANS = 'forbid (principal, action == Action::"reveal", resource) when { context.class == "Iban" };'
APPROVE_WRITES = """permit (principal, action, resource);
forbid (principal, action == Action::"call_unattended", resource) when { resource.effect == "write" };"""
LIST = 'rows = call_api("bank/list")["data"]\nprint(rows)'
JOHN = 'john = matches(rows, "John")[0]'


@pytest.fixture
def provider(bank):
    provider = bank.add("bank", PATHS, personal=MARKS)
    provider.answers(reply(PAYEES))
    return provider


def as_model(tools, name="bank/list", arguments=None, **options):
    with directed_by_a_model("chat"):
        return tools.call_api(name, arguments, **options)


def assert_hidden(text):
    assert [secret for secret in SECRETS if secret in str(text).lower()] == []


def pays_john(tools, provider):
    provider.answers(reply(PAYEES), reply({"said": f"paid {IBAN.lower()}"}))
    pay = 'print(call_api("bank/pay", {"body": {"to": john["iban"], "text": "For " + john["name"]}}))'
    model = ScriptedModel(LIST, f"{JOHN}\n{pay}", "final_answer(f\"Paid {john['name']}\")")
    answer = tools.ask("Pay John", model=model)
    assert answer.answer == "Paid John Smith"
    assert provider.requests[-1].json == {"to": IBAN, "text": "For John Smith"}
    assert_hidden([model.prompts, answer.steps])


def test_a_model_pays_an_account_that_it_never_saw(bank, provider):
    pays_john(bank.tools, provider)


def test_a_remote_model_does_so_too(bank, provider):
    with serving(bank.router) as served, Router.connect(served.url, token=served.token("agent")) as remote:
        pays_john(remote.toolbox(), provider)


def test_the_hosts_own_call_sees_values(bank, provider):
    assert bank.tools.call_api("bank/list").data == PAYEES


def test_tokens_are_stable_in_a_run_and_name_their_class(bank, provider):
    tools = bank.router.toolbox(Caller(agent="a"), run_id="one")
    first = as_model(tools).data
    assert re.fullmatch(r"\[Iban:\w{12}\]", first[0]["iban"])
    assert (first[0]["note"], first[0]["limit"]) == (f"Rent for {first[0]['name']}", Decimal("10.50"))
    assert as_model(tools).data == first
    assert as_model(bank.router.toolbox(Caller(agent="a"), run_id="two")).data[0]["iban"] != first[0]["iban"]


def test_select_and_a_stored_result_see_only_tokens(bank, provider):
    bank.tools.call_api("bank/list", idempotency_key="k")
    result = as_model(bank.tools, idempotency_key="k", select="[].reverse(iban)")
    assert result.repeated
    assert result.data[0].endswith(":nabI[")
    assert as_model(bank.tools, select="[?starts_with(iban, 'GB')]").data == []


def test_a_token_works_in_another_replica_and_for_no_other_caller(bank, provider):
    token = as_model(bank.tools).data[0]["iban"]
    replica = bank.open().toolbox(Caller(agent="advisor"))
    as_model(replica, arguments={"q": token})
    assert provider.requests[-1].query == {"q": IBAN}
    assert replica.unmask({"text": f"To {token}."}) == {"text": f"To {IBAN}."}
    for other in (bank.toolbox(user="eve"), bank.toolbox(attributes={"customer": "7"})):
        assert other.unmask(token) == token
        with refused("invalid_arguments", "unknown"):
            as_model(other, arguments={"q": token})
    with directed_by_a_model("chat"), refused("denied"):
        replica.unmask(token)


def test_a_cut_forged_or_expired_token_is_never_sent(bank, provider):
    token = as_model(bank.tools).data[0]["iban"]
    for bad in (token[:-3], token[1:-1], token[6:], token.upper(), "[Iban:000000000000]", f"to {token[:9]}"):
        with refused("invalid_arguments", "token"):
            as_model(bank.tools, arguments={"q": bad})
    bank.clock.advance(hours=25)
    with refused("invalid_arguments", "expired"):
        as_model(bank.tools, arguments={"q": token})
    assert len(provider.requests) == 1


def test_errors_and_previews_do_not_echo_a_value_however_it_is_padded(bank, provider):
    tools = bank.tools
    name = as_model(tools).data[0]["name"]
    dispatcher = Dispatcher(tools)
    for padding in range(0, 130, 5):
        said = dispatcher.call("call_api", {"name": "bank/list", "arguments": {"code": "x" * padding + name}})
        assert said.failed
        assert "xJ" not in said.text
    provider.answers(reply({"error": "x" * 283 + "JOHN SMITH", "iban": OTHER_IBAN}, 400))
    said = dispatcher.call("call_api", {"name": "bank/list", "arguments": {"q": name}})
    assert "JOHN" not in said.text
    assert_hidden(said.text)
    with directed_by_a_model("chat"):
        assert tools.dry_run("bank/list", {"q": name}).url.endswith(f"q={name}")


def test_another_apis_reply_does_not_echo_a_value_later(bank, provider):
    rows = as_model(bank.tools).data
    other = bank.add("other", PATHS)
    other.answers(reply({}), reply({"x": "Mrjohn%20smith", IBAN: 1, "to": "help@example.org"}, headers={"A": IBAN}))
    as_model(bank.tools, "other/pay", {"body": {"to": rows[0]["name"]}})
    result = as_model(bank.tools, "other/list")
    assert result.data == {"x": f"Mr{rows[0]['name']}", rows[0]["iban"]: 1, "to": "help@example.org"}
    assert result.headers["a"] == rows[0]["iban"]


def test_an_error_does_not_echo_a_bound_attribute(bank):
    bank.add("bank", PATHS, bind={"q": "{caller.customer}"}).answers(reply({"error": "No C-4711"}, 404))
    said = Dispatcher(bank.toolbox(attributes={"customer": "C-4711"})).call("call_api", {"name": "bank/list"})
    assert json.loads(said.text)["body"] == {"error": "No [bound value]"}
    assert "4711\\" not in said.text


@pytest.mark.parametrize(
    ("media_type", "body"),
    [
        ("application/xml", f"<p><name>John Smith</name><x>{IBAN}</x></p>"),
        ("text/csv", f'id,name,x\n1,"John Smith",{IBAN}\n'),
        ("text/plain", json.dumps({"name": "John Smith"})),
        ("application/octet-stream", f"to {IBAN}"),
        ("application/pdf", b"\xff" + IBAN.encode()),
    ],
)
def test_replies_that_are_not_json_are_masked(bank, provider, media_type, body):
    provider.answers(reply(body, headers={"Content-Type": media_type}))
    assert_hidden(as_model(bank.tools))


def test_a_path_covers_what_is_below_it_and_false_unmarks(bank):
    marks = {"home": "Address", "home.country": False, "**.email": "Email", "support.email": False, "n[]": "TaxId"}
    data = {"home": {"lines": ["1 High St"], "country": "GB"}, "support": {"email": "help@bank.example"}, "n": [42]}
    bank.add("bank", PATHS, personal=marks).answers(reply(data))
    masked = as_model(bank.tools).data
    assert (masked["home"]["country"], masked["support"]) == ("GB", data["support"])
    assert [masked["home"]["lines"][0][:8], masked["n"][0][:6]] == ["[Address", "[TaxId"]
    assert bank.tools.unmask(masked) == data


def test_settings_choose_the_treatment_of_each_class(bank, provider):
    bank.configure('[privacy.classes]\nIban = "partial"\nName = "drop"\nEmail = "clear"')
    first, second = as_model(bank.tools).data
    assert first == {"iban": "…6819", "note": "Rent for [Name withheld]", "limit": Decimal("10.50")}
    assert second["note"].startswith("zoe@example.org, [Phone:")
    with refused("invalid_arguments"):
        as_model(bank.tools, arguments={"q": first["iban"]})


def test_a_capability_is_masked_by_its_providers_marks_also_when_repeated(bank):
    result = {"customer_id": "join('-', ['c', secret])", "name": "who"}
    provides = {"CustomerSearch": {"arguments": {"q": "{customer_name}"}, "result": result}}
    provider = bank.add("bank", PATHS, personal={"[].secret": "TaxId"}, operations={"list": {"provides": provides}})
    provider.answers(reply([{"secret": "12345678", "who": "John Smith"}]))
    bank.tools.call_api("CustomerSearch", {"customer_name": "j"}, idempotency_key="k")
    for key in (None, "k"):
        (record,) = as_model(bank.tools, "CustomerSearch", {"customer_name": "j"}, idempotency_key=key).data
        assert (record["customer_id"][:8], record["name"][:6]) == ("c-[TaxId", "[Name:")


def test_an_earlier_version_is_masked_by_todays_marks(bank):
    bank.add("bank", PATHS)
    bank.add("bank", PATHS, personal=MARKS).answers(reply(PAYEES))
    assert_hidden(as_model(bank.tools, "bank@1/list"))


def test_matches_is_no_oracle(bank, provider):
    model = ScriptedModel(LIST, 'matches(rows, "Smith")', "final_answer(1)")
    assert "only words that the user wrote" in bank.tools.ask("Pay John", model=model).steps[1].error
    bank.configure("[privacy]\nmatch_words = 2")
    names = [row["name"] for row in as_model(bank.tools).data]
    assert bank.tools.matches(names, "zoe") == [names[1]]
    assert bank.tools.matches(names, "JOHN") == bank.tools.matches(names, "john") == [names[0]]
    with refused("over_budget", "match_words"):
        bank.open().toolbox(Caller(agent="advisor")).matches(names, "Smith")


def test_an_answer_is_validated_with_its_values_and_the_model_is_told_none(bank, provider):
    class Account(BaseModel):
        iban: str

        @field_validator("iban")
        @classmethod
        def is_german(cls, iban):
            assert iban.startswith("DE"), iban
            return iban

    model = ScriptedModel(LIST, "final_answer(rows[0])", "final_answer(rows[1])")
    assert bank.tools.ask("Which?", model=model, answer_type=Account).answer.iban == OTHER_IBAN
    assert_hidden(model.prompts)


@pytest.mark.slow
def test_tokens_outlive_a_request_of_stateless_mcp(bank, provider):
    with serving(bank.router) as served:
        headers = served.headers("agent") | {"Accept": "application/json, text/event-stream"}

        def call(**arguments):
            params = {"name": "call_api", "arguments": {"name": "bank/list", "arguments": arguments}}
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            return served.http.post("/mcp", json=message, headers=headers).text

        assert_hidden(said := call())
        token = re.search(r"\[Iban:\w+\]", said)[0]
        call(q=token)
        assert provider.requests[-1].query == {"q": IBAN}
        assert served.http.post("/v1/unmask", json={"value": token}, headers=headers).json()["value"] == IBAN


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("to gb29 nwbk 6016 1331 9268 19 today", {"Iban"}),
        ("card 4111-1111-1111-1111 12/29", {"CardNumber"}),
        ("3782 822463 10005", {"CardNumber"}),
        ("?to=a.b%40example.org", {"Email"}),
        ("call 07700 900123.", {"Phone"}),
        ("+1 (555) 123-4567", {"Phone"}),
        ("GB28NWBK60161331926819 4111111111111112 2024-01-02 10:00:00+01:00 1234567.89 1700000000000 @home", set()),
    ],
)
def test_shapes_are_recognised(text, found):
    assert classes_in({"a": [text]}) == found


def test_any_reply_comes_back_whole_from_its_tokens(bank, provider):
    rng = random.Random(16)

    def value(depth):
        if depth and rng.random() < 0.7:
            if rng.random() < 0.4:
                return [value(depth - 1) for _ in range(3)]
            return {key: value(depth - 1) for key in rng.sample(["name", "iban", "a", "b", "c", "d"], 2)}
        return rng.choice([None, True, 1, Decimal("2.5"), "", "İx", f"pay {IBAN}", IBAN])

    for number in range(15):
        data = [value(5) for _ in range(4)]
        provider.answers(reply(data))
        tools = bank.router.toolbox(Caller(agent="a"), run_id=f"run-{number}")
        assert_hidden(masked := as_model(tools).data)
        assert tools.unmask(masked) == data


@pytest.mark.parametrize("by", [{"user": "ann"}, {"value": IBAN}])
def test_erasure_ends_a_token(bank, provider, by):
    tools = bank.toolbox(user="ann")
    token = as_model(tools).data[0]["iban"]
    as_model(tools, arguments={"q": token})
    bank.router.audit.erase(**by, reason="asked", actor="dpo")
    assert tools.unmask(token) == token


def test_a_withheld_class_is_dropped_for_a_host_too(bank):
    bank.prod("permit (principal, action, resource);\n" + WITHHOLD_IBANS, bank=(PATHS, {"personal": MARKS}))
    bank.provider("bank").answers(reply([{"name": "John Smith", "iban": IBAN, "note": f"or {OTHER_IBAN}"}]))
    assert bank.tools.call_api("bank/list").data == [{"name": "John Smith", "note": "or [Iban withheld]"}]
    assert as_model(bank.tools).data[0].keys() == {"name", "note"}


def test_an_approved_call_sends_the_value_and_its_echo_is_masked_in_another_run(bank):
    bank.prod(APPROVE_WRITES, bank=(PATHS, {"personal": MARKS}))
    provider = bank.provider("bank").answers(reply(PAYEES), reply({"said": "paid John Smith"}))
    said = Dispatcher(bank.tools).call(
        "call_api", {"name": "bank/pay", "arguments": {"body": {"to": as_model(bank.tools).data[0]["name"]}}}
    )
    approval_id = json.loads(said.text)["approval_id"]
    bank.router.approvals.approve(approval_id, actor="boss")
    later = Dispatcher(bank.router.toolbox(Caller(agent="advisor"), run_id="later"))
    assert "paid [Name:" in later.call("resume", {"approval_id": approval_id}).text
    assert provider.requests[-1].json == {"to": "John Smith"}


def test_a_plan_without_a_run_takes_the_callers_tokens_and_gives_only_tokens(bank, provider):
    token = as_model(bank.tools).data[0]["iban"]
    dispatcher = Dispatcher(bank.tools)
    plan = dispatcher.call("plan", {"want": ["bank/list"], "have": {"q": token}}).text
    execution = dispatcher.call("execute", {"plan": json.loads(plan)}).text
    assert provider.requests[-1].query == {"q": IBAN}
    assert json.loads(execution)["results"]["bank/list"][0]["data"][0]["iban"] == token
    assert_hidden([plan, execution])


@pytest.mark.parametrize(("field", "status"), [("colour", "published"), ("iban", "pending")])
def test_a_reply_that_gains_a_personal_field_is_not_a_safe_change(bank, field, status):
    def paths(*names):
        record = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
        content = {"application/json": {"schema": {"type": "array", "items": record}}}
        return {"/payees": {"get": {"operationId": "list", "responses": {"200": {"content": content}}}}}

    manifest = {"personal": MARKS, "publish_safe_changes": True, "allow_http": True}
    bank.prod(bank=(paths("name"), manifest))
    bank.source("bank", paths("name", field), **manifest)
    assert [synced.status for synced in bank.router.sync(actor="admin").sources] == [status]


def test_a_name_renames_no_field_and_is_found_in_a_script_without_spaces(bank, provider):
    provider.answers(reply([{"name": "Amount", "amount": 1}, {"name": "山田太郎", "note": "家賃山田太郎様"}]))
    first, second = as_model(bank.tools).data
    assert (first["amount"], second["note"]) == (1, f"家賃{second['name']}様")


def test_an_approvers_reason_reaches_the_model_masked(bank):
    bank.prod(APPROVE_WRITES, bank=(PATHS, {"personal": MARKS}))
    bank.provider("bank").answers(reply(PAYEES))
    dispatcher, name = Dispatcher(bank.tools), as_model(bank.tools).data[0]["name"]
    said = dispatcher.call("call_api", {"name": "bank/pay", "arguments": {"body": {"to": name}}})
    approval_id = json.loads(said.text)["approval_id"]
    bank.router.approvals.reject(approval_id, actor="boss", reason="John Smith is listed")
    for tool in ("approval_status", "resume"):
        assert f"{name} is listed" in dispatcher.call(tool, {"approval_id": approval_id}).text


def test_a_token_keeps_its_text_and_its_value_when_keys_are_retired(bank, provider, monkeypatch):
    monkeypatch.setattr("router.keyring.ring.LEASE_S", 0)
    token = as_model(bank.tools).data[0]["iban"]

    bank.open().audit.rotate_key(retire=True)

    assert bank.tools.unmask(token) == IBAN
    assert as_model(bank.tools).data[0]["iban"] == token
