"""Inferred entries through onboarding, sync, diff and review."""

import pytest
import yaml

from router.inference import manifests
from router.inference.api import Inferred
from tests.support.bank import EVERYONE, PRICE_TICK, QUOTE, operation, parameter, refused, spec
from tests.sync.site import Site, statuses

REQUEST_ID = parameter("X-Request-ID", "header", required=True)
KEY = parameter("Idempotency-Key", "header")
PATHS = {"/a": {"get": operation("a", REQUEST_ID)}, "/b": {"post": operation("b", KEY, body=True)}}


@pytest.fixture
def add_rule(monkeypatch):
    """Stand in for a later release, which has one more rule."""

    def add(rule):
        monkeypatch.setattr(manifests, "_RULES", [*manifests._RULES, rule])
        monkeypatch.setattr("router.ingest.load.loader.rules_fingerprint", lambda: repr(rule))

    return add


def versioned(version):
    return spec({"/a": {"get": operation("a", {"name": "Api-Version", "in": "header", "schema": {"enum": [version]}})}})


def test_the_option_survives_a_sync_of_a_folder_and_yields_to_a_manifest(bank):
    bank.write("apis/x.json", versioned("1"))
    bank.source("off", PATHS, infer=False)
    bank.router.onboard(bank.folder / "apis", infer=True)
    bank.write("apis/x.json", versioned("2"))
    bank.write("apis/y.json", versioned("3"))

    assert statuses(bank.router.sync()) == {"x": "published", "y": "published", "off": "unchanged"}
    bound = [bank.router.manifest(api).get("bind") for api in ("x@1", "x", "y", "off")]
    assert bound == [{"Api-Version": "1"}, {"Api-Version": "2"}, {"Api-Version": "3"}, None]


def test_onboarding_without_it_says_what_it_would_add(bank, cli):
    file = bank.write("x.json", spec(PATHS))

    assert "--infer would add: idempotency_header (1), bind (1)" in cli("onboard", file)[1]
    assert "bind" not in bank.router.manifest("x")
    assert "would add" not in cli("onboard", file, "--infer")[1]


def test_the_printed_manifest_onboards_again_whatever_the_spec_says(bank, cli):
    odd = {"name": "Api-Version", "in": "header", "schema": {"default": "{v}\nowner: x\u2028#: \x85y"}}
    paths = PATHS | {"/c": {"get": operation("c", odd, parameter("a\nowner: x\u2028request-id", "header"))}}
    bank.add("x", paths, infer=True, cost_per_request="0.001 USD", sunset="2031-03-24")
    before = bank.router.manifest("x")

    status, text, _ = cli("manifest", "x")

    assert status == 0
    assert "  # The header `X-Request-ID` identifies one request.\n  X-Request-ID:" in text
    assert "owner" not in yaml.safe_load(text)
    copy = bank.write("elsewhere/m.yaml", text)
    assert bank.router.diff("x", copy).changes == ()
    bank.router.onboard(copy)
    assert bank.router.manifest("x") | {"spec": "spec.json"} == before
    assert "# The header" not in bank.router.manifest_text("x")


def test_evidence_cannot_be_written(bank):
    with refused("invalid_spec", "`evidence` is set by the router"):
        bank.add("x", PATHS, evidence={"": {"owner": "Trust me."}})


def test_an_entry_that_fails_its_checks_is_left_out_with_what_depends_on_it(bank, add_rule):
    paths = {"/quote": {"get": operation("quote", parameter("symbol"), parameter("desk", required=True))}}
    entries = {"bind.desk": "{nonsense}", "provides.PriceTick": PRICE_TICK["PriceTick"], "effect": 7, "owner": "us"}
    add_rule(lambda api: [Inferred("GET /quote", key, value, "Because.") for key, value in entries.items()])

    [warning] = bank.router.onboard(bank.source("x", paths, infer=True)).apis[0].warnings

    assert "left out (3)" in warning
    assert bank.router.manifest("x")["operations"] == {"GET /quote": {"owner": "us"}}


def test_a_rule_that_raises_costs_only_the_entries(bank, add_rule):
    add_rule(lambda api: 1 / 0)

    [api] = bank.router.onboard(bank.source("x", PATHS, infer=True)).apis

    assert (api.operations, "Nothing was inferred" in api.warnings[0]) == (2, True)
    assert "bind" not in bank.router.manifest("x")


def test_a_new_rule_reaches_an_unchanged_source(bank, add_rule):
    bank.add("x", PATHS, infer=True)
    assert statuses(bank.router.sync()) == {"x": "unchanged"}
    add_rule(lambda api: [Inferred("POST /b", "effect", "read", "Because.")])

    assert statuses(bank.router.sync()) == {"x": "published"}


def test_a_change_to_the_ontology_reaches_an_unchanged_source(bank, add_rule):
    add_rule(lambda api: [Inferred("", "delivers", ["Gadget"], "Because.")])
    bank.add("x", PATHS, infer=True)
    assert "delivers" not in bank.router.manifest("x")
    turtle = "<urn:ours#Gadget> a <urn:kg-api-router:core#Capability> ."
    bank.router.onboard(bank.write("gadget.ttl", turtle))

    assert statuses(bank.router.sync()) == {"x": "published"}
    assert bank.router.manifest("x")["delivers"] == ["Gadget"]


def test_reworded_evidence_makes_no_version(bank, add_rule, monkeypatch):
    for words in ("One.", "Another."):
        monkeypatch.undo()
        add_rule(lambda api, words=words: [Inferred("POST /b", "effect", "read", words)])
        assert bank.router.onboard(bank.source("x", PATHS, infer=True)).apis[0].version == 1


def test_after_apply_a_sync_infers_afresh(bank):
    site = Site(bank.provider("site"))
    bank.write("checkout/x.yaml", {"name": "x", "spec": site.put("/x.json", versioned("1")), "infer": True})
    bank.router.apply(bank.folder / "checkout")
    assert statuses(bank.router.sync()) == {"x": "unchanged"}
    site.put("/x.json", versioned("2"))

    assert statuses(bank.router.sync()) == {"x": "published"}
    assert bank.router.manifest("x")["bind"] == {"Api-Version": "2"}


def test_a_pinned_version_is_called_with_its_own_inferred_entries(bank):
    bank.add("x", versioned("1"), infer=True)
    provider = bank.add("x", versioned("2"), infer=True)

    for name in ("x@1/a", "x/a"):
        bank.tools.call_api(name, {})

    assert [sent.headers["Api-Version"] for sent in provider.requests] == ["1", "2"]


def test_a_diff_with_a_file_infers_for_that_file(bank):
    bank.add("x", versioned("1"), infer=True)
    assert bank.router.diff("x", bank.source("x", versioned("1"), infer=True)).changes == ()

    changes = bank.router.diff("x", bank.source("x", versioned("2"), infer=True)).changes

    assert [change.message for change in changes if change.inferred] == ['`bind.Api-Version` is "2", and was "1".']


def test_a_reviewer_reads_the_riskiest_entries_first_with_their_evidence(bank, cli, add_rule):
    add_rule(lambda api: [Inferred("POST /b", "effect", "read", "It only looks.")])
    bank.prod(EVERYONE)
    paths = PATHS | {"/c": {"post": operation("c", KEY, body=True)}}
    proposal = bank.router.onboard(bank.source("x", paths, infer=True), actor="ann").proposal

    out = cli("review", "show", proposal)[1]

    assert out.index("Inferred reads and writes") < out.index("It only looks.") < out.index("Inferred request settings")
    assert "POST /b, POST /c: `idempotency_header`" in out


@pytest.mark.parametrize(
    ("key", "value", "status"),
    [
        ("personal.name", "name", "published"),
        ("effect", "read", "pending"),
        ("facts.amount", {"money": "body.a", "currency": "body.c"}, "pending"),
        ("provides.PriceTick", PRICE_TICK["PriceTick"], "pending"),
    ],
)
def test_a_new_operation_is_safe_unless_it_gains_an_effect_amount_or_mapping(bank, add_rule, key, value, status):
    add_rule(lambda api: [Inferred("POST /c", key, value, "Because.")] if "POST /c" in api.operations else [])
    manifest = {"infer": True, "publish_safe_changes": True, "allow_http": True}
    bank.prod(EVERYONE, x=(QUOTE, manifest))
    bank.source(
        "x", QUOTE | {"/c": {"post": operation("c", parameter("symbol"), KEY, REQUEST_ID, body=True)}}, **manifest
    )

    assert statuses(bank.router.sync(actor="nightly")) == {"x": status}


def test_a_written_mapping_is_warned_of_an_absent_field_and_an_ignored_input(bank):
    schema = {"type": "object", "properties": {"last": {"type": "number"}, "t": {"type": "integer"}}}
    responses = {"200": {"description": "OK", "content": {"application/json": {"schema": schema}}}}
    paths = {"/quote": {"get": operation("quote", parameter("symbol"), responses=responses)}}

    def warnings(symbol, price):
        mapping = {"arguments": {"symbol": symbol}, "result": {"price": price, "as_of": "t"}}
        source = bank.source("x", paths, operations={"quote": {"provides": {"PriceTick": mapping}}})
        return " ".join(bank.router.onboard(source).apis[0].warnings)

    assert warnings("{ticker}", "last") == ""
    assert "ignores its input `ticker`" in warnings("AAPL", "last")
    assert "reads `lastt`, which the reply's schema does not have" in warnings("{ticker}", "lastt")
