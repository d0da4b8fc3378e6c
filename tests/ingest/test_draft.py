import json
import re
from decimal import Decimal

import pytest
import yaml

from router.runtime.resources import shipped
from tests.support.bank import QUOTE, operation, parameter, refused, secured, spec
from tests.support.provider import reply

KEY = {"type": "apiKey", "in": "header", "name": "X-Key"}
BALANCE = {"type": "object", "properties": {"balance": {"type": "number"}, "currency-code": {"type": "string"}}}
HEADERS = [parameter(name, "header", required=True) for name in ("X-Request-ID", "x-v", "Acme-Tenant-Id")]
PATHS = {
    "/accounts/{accountId}/balance": {
        "get": operation(
            "balance",
            parameter("accountId", "path"),
            *HEADERS,
            summary="Get an account balance",
            responses={"200": {"description": "OK", "content": {"application/json": {"schema": BALANCE}}}},
            **{"x-version": "3"},
        )
    },
    "/payments": {"post": operation("pay", parameter("Idempotency-Key", "header"), body=True)},
    "/notes": {"post": operation("note", body=True)},
}


def confirmed(text):
    return re.sub(r"(?m)^# ", "", text)


def test_a_bare_spec_says_what_is_missing_and_what_to_do(bank, cli):
    status, out, _ = cli("onboard", bank.write("quotes.json", secured(QUOTE, KEY)))

    assert status == 0
    assert "missing: server, credential, rate_limits, owner" in out
    assert "--draft" in out
    whole = bank.source("quotes", secured(QUOTE, KEY), credential="env:KEY", rate_limits="1/second", owner="markets")
    assert "missing" not in cli("onboard", whole)[1]


@pytest.mark.parametrize("keys", [{"owner": "your-team"}, {"operations": {"quote": {"owner": "your-team"}}}])
def test_the_drafts_placeholder_owner_is_warned_of(bank, cli, keys):
    assert "your-team is the draft's placeholder" in cli("onboard", bank.source("quotes", spec(QUOTE), **keys))[1]
    assert "placeholder" not in cli("onboard", bank.source("quotes", spec(QUOTE), owner="markets"))[1]


def test_apply_gives_the_warnings_of_each_new_version(bank, cli):
    folder = bank.source("quotes", spec(QUOTE), owner="your-team").parent
    for options in (["--check"], []):
        warned = cli("apply", folder, *options)[2]
        assert re.search("warning: quotes: .*your-team is the draft's placeholder", warned)
    assert "placeholder" not in cli("apply", folder)[2]


def test_only_a_spec_that_says_so_is_public(bank):
    config = {"rate_limits": "1/second", "owner": "markets"}
    assert bank.router.onboard(bank.source("a", spec(QUOTE), **config)).apis[0].missing == ("credential",)
    assert bank.router.onboard(bank.source("b", spec(QUOTE, security=[]), **config)).apis[0].missing == ()


@pytest.mark.slow
def test_a_draft_changes_nothing_and_overwrites_nothing(bank, cli):
    source, file = bank.write("specs/core.json", spec(PATHS)), bank.folder / "core.yaml"

    status, out, _ = cli("onboard", source, "--draft", file, "--name", "ledger", "--json")

    assert status == 0
    assert json.loads(out)["text"] == file.read_text()
    assert yaml.safe_load(file.read_text()) == {"name": "ledger", "spec": "specs/core.json", "infer": True}
    assert not bank.home.exists()
    with refused("conflict", "exists"):
        bank.router.draft(source, file=file)
    with refused("invalid_arguments", "cannot be written"):
        bank.router.draft(source, file=bank.folder / "absent/core.yaml")
    with refused("invalid_arguments", "manifest already"):
        bank.router.draft(file)
    assert bank.router.apis() == []
    assert bank.router.onboard(file).apis[0].name == "ledger"


def test_confirmed_suggestions_make_a_working_call(bank):
    provider = bank.provider("core").answers(reply({"balance": 12.5, "currency-code": "EUR"}))
    text = confirmed(bank.router.draft(bank.write("core.json", spec(PATHS, servers=[{"url": provider.origin}]))))

    assert bank.router.onboard(bank.write("core.yaml", text)).apis[0].missing == ()
    data = bank.toolbox(attributes={"tenant": "t1"}).call_api("AccountBalance", {"account_id": "a1"}).data

    assert (data["balance"], data["currency"]) == (Decimal("12.5"), "EUR")
    [sent] = provider.requests
    assert (sent.headers["x-v"], sent.headers["Acme-Tenant-Id"], len(sent.headers["X-Request-ID"])) == ("3", "t1", 36)
    # Only the write that declares the header may be retried.
    written = bank.router.manifest("core")
    assert "idempotency_header" not in written
    assert written["operations"]["POST /payments"] == {"idempotency_header": "Idempotency-Key"}


def test_a_specs_text_stays_inside_its_comment(bank):
    name = "a\nowner: x\u2028#: tenant"
    text = bank.router.draft(bank.write("7 é.json", secured({"/a": {"get": operation("a", parameter(name))}}, KEY)))

    assert yaml.safe_load(text).keys() == {"name", "spec", "infer"}
    assert yaml.safe_load(confirmed(text))["bind"] == {name: "{caller.tenant}"}
    assert bank.router.onboard(bank.write("m.yaml", confirmed(text))).apis[0].name == "7 é"


@pytest.mark.parametrize(("api", "capability"), [("corebank", "Transactions"), ("finnhub", "PriceTick")])
def test_a_shipped_spec_gets_mappings_that_onboard(bank, api, capability):
    text = bank.router.draft(shipped("specs") / api / "openapi.yaml")

    bank.router.onboard(bank.write("m.yaml", confirmed(text)))

    assert any(capability in one.provides for one in bank.router.operations(api))
