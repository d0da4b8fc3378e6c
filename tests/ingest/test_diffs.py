import copy
import json

import pytest

from tests.support.bank import EVERYONE, PAY, PRICE_TICK, QUOTE, operation, parameter, refused, spec
from tests.support.provider import reply

TEXT = {"type": "string"}


def record(**properties):
    return {"type": "object", "properties": properties}


def listed(items):
    return {"type": "array", "items": items}


def content(schema):
    return {"description": "OK", "content": {"application/json": {"schema": schema}}}


def ledger(entry=None, page=None, body=None, after="after", tenant="X-Tenant", account="account"):
    entry = entry or record(id=TEXT, money=record(amount=TEXT, currency=TEXT))
    page = page or record(entries=listed({"$ref": "#/components/schemas/Entry"}), next=TEXT)
    parameters = parameter(account, "path"), parameter(after), parameter(tenant, "header")
    body = content(body or record(amount=TEXT, currency=TEXT, reference=TEXT))
    paths = {
        f"/accounts/{{{account}}}": {"get": operation("entries", *parameters, responses={"200": content(page)})},
        "/payments": {"post": operation("pay", requestBody=body, responses={"200": content(record(id=TEXT))})},
    }
    return spec(paths, components={"schemas": {"Entry": entry}})


TERMS = {
    "bind": {"X-Tenant": "{caller.tenant}"},
    "operations": {
        "entries": {
            "provides": {
                "Transactions": {
                    "arguments": {"account": "{account_id}"},
                    "each": "sort_by(entries, &id)[?money]",
                    "result": {"transaction_id": "id", "amount": "money.amount", "currency": "upper(money.currency)"},
                }
            },
            "pagination": {"style": "cursor", "items": "entries", "argument": "after", "next": "next"},
            "audit_fields": {"first": "entries[0].id", "undeclared": "nowhere.at.all"},
        },
        "pay": {
            "facts": {"amount": {"money": "body.amount", "currency": "body.currency"}},
            "bind": {"body.reference": "{uuid}"},
        },
    },
}


def test_two_files_need_no_home_and_a_breaking_change_fails(bank, cli):
    both, one = bank.write("both.json", spec(QUOTE | PAY)), bank.write("one.json", spec(QUOTE))

    status, out, _ = cli("diff", both, one, "--json")

    assert status == 1
    assert [(c["level"], c["operation"]) for c in json.loads(out)["changes"]] == [("breaking", "POST /payments")]
    assert json.loads(out)["impact"] is None
    assert cli("diff", one, both)[0] == 0
    assert cli("diff", one, one)[:2] == (0, "No changes.\n")
    assert "no file 'absent.yaml'" in cli("diff", "absent.yaml", one)[2]
    assert not bank.home.exists()


def test_manifests_are_compared_only_when_both_sides_have_one(bank):
    bank.add_quotes("quotes", owner="markets")
    manifest = bank.folder / "apis/quotes/manifest.yaml"
    url = bank.provider("docs").answers(reply(spec(QUOTE))).origin + "/spec.json"

    assert bank.router.diff("quotes", manifest).changes == ()
    assert bank.router.diff("quotes@1", url).changes == ()
    bank.source("quotes", QUOTE, owner="treasury", operations={"GET /quote": {"provides": PRICE_TICK}})
    [change] = bank.router.diff("quotes", manifest).changes
    assert "`owner`" in change.message


def test_an_unknown_side_is_named(bank):
    bank.add("quotes", QUOTE)
    with refused("not_found", "'quotes'"):
        bank.router.diff("quote", "quotes")
    with refused("not_found", "no version 9", "router versions quotes"):
        bank.router.diff("quotes@1", "quotes@9")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"entry": record(id={"type": "integer"}, money=record(amount=TEXT, currency=TEXT), more=TEXT)}, []),
        ({"entry": record(id=TEXT, money=record(amount=TEXT))}, ["Transactions uses `reply.entries[].money.currency`"]),
        ({"entry": record(id=TEXT, money=TEXT)}, ["`reply.entries[].money`, which is now a single value"]),
        (
            {"page": record(next=TEXT)},
            ["Transactions uses `reply.entries`", "`pagination` uses `reply.entries`", "audit field `first`"],
        ),
        ({"after": "cursor"}, ["`pagination` names `after`"]),
        ({"tenant": "X-Org"}, ["`bind` names `X-Tenant`"]),
        ({"body": record(currency=TEXT)}, ["`bind` uses `body.reference`", "fact `amount` uses `body.amount`"]),
        ({"account": "id"}, ["no argument `account`", "must give `id`"]),
    ],
)
def test_the_impact_names_what_no_longer_fits(bank, change, expected):
    old = bank.source("ledger", ledger(), **TERMS)

    broken = bank.router.diff(old, bank.write("new.json", ledger(**change))).impact.broken

    assert len(broken) == len(expected), broken
    assert all(words in line for words, line in zip(expected, broken, strict=True)), broken


def test_an_unchanged_manifest_that_lost_its_operation_is_reported_and_not_refused(bank):
    old = bank.source("quotes", QUOTE | PAY, operations={"quote": {"provides": PRICE_TICK}, "pay": {"owner": "ops"}})
    bank.write("new/spec.json", spec({"/payments": {"post": operation("send", body=True)}}))

    found = bank.router.diff(old, bank.write("new/manifest.yaml", old.read_text()))

    assert not [change for change in found.changes if "manifest" in change.message]
    assert found.impact.broken == (
        "`GET /quote`: the operation is gone, and with it `provides` PriceTick.",
        "`operations` names `pay`, which is now `POST /payments`.",
    )


def test_a_proposal_names_the_agents_that_called_what_changes(bank, cli):
    bank.prod(EVERYONE, 'forbid (principal == Agent::"barred", action, resource);', shop=QUOTE | PAY)
    for agent in ("teller", "advisor", "advisor"):
        bank.toolbox(agent).call_api("shop/quote", {"symbol": "AAPL"})
    bank.toolbox("payer").call_api("shop/pay", {"body": {}})
    with pytest.raises(Exception, match="shop/quote"):
        bank.toolbox("barred").call_api("shop/quote", {"symbol": "AAPL"})
    stricter = copy.deepcopy(QUOTE)
    stricter["/quote"]["get"]["parameters"].append(parameter("venue", required=True))
    served = bank.write("served.json", spec(QUOTE | PAY))
    proposal = bank.router.onboard(bank.source("shop", stricter | PAY, allow_http=True), actor="admin").proposal

    expected = {"GET /quote": ("advisor", "teller")}
    assert bank.router.review.show(proposal).items[0].impact.agents == expected
    assert bank.router.diff("shop", "shop@2").impact.agents == expected
    assert bank.router.diff(served, "shop@2").impact.agents == expected
    assert "touches  GET /quote: advisor, teller" in cli("review", "show", proposal)[1]
    retiring = bank.router.review.retire("shop", actor="admin").proposal
    assert bank.router.review.show(retiring).items[0].impact.agents == expected | {"POST /payments": ("payer",)}


def test_a_printed_diff_leads_with_who_is_hurt_and_gives_a_shared_change_once(bank, cli):
    def version(amount, **more):
        replies = {"200": content(record(money={"$ref": "#/components/schemas/Money"}))}
        paths = {f"/{name}": {"get": operation(name, responses=replies)} for name in "abc"}
        paths["/d"] = {"get": operation("d", **more)}
        return spec(paths, components={"schemas": {"Money": record(amount={"type": amount})}})

    bank.add("shop", version("string"))
    bank.toolbox("teller").call_api("shop/a", {})
    bank.toolbox("reader").call_api("shop/d", {})

    status, out, _ = cli("diff", "shop", bank.write("new.json", version("number", deprecated=True)))

    assert status == 1
    assert out.splitlines()[:-1] == [
        "1 breaking, 1 review, 0 safe. The breaking changes are in 3 operations.",
        "hurts    The agent teller.",
        "touches  GET /a: teller",
        "touches  GET /d: reader",
        "breaking GET /a and 2 more: `Money.amount` changed type from string to number.",
        "review   GET /d: The operation is now deprecated.",
    ]


@pytest.mark.parametrize("mapped", [True, False])
def test_a_manifest_entry_follows_a_renamed_path_parameter(bank, mapped):
    def source(name, mapped):
        paths = {f"/quote/{{{name}}}": {"get": operation("quote", parameter(name, "path"))}}
        provides = {"PriceTick": PRICE_TICK["PriceTick"] | {"arguments": {name: "{ticker}"}}}
        return bank.source("quotes", paths, operations={"quote": {"provides": provides}} if mapped else {})

    bank.router.onboard(source("symbol", True))
    from_file = bank.router.diff("quotes", renamed := source("code", mapped)).changes
    bank.router.onboard(renamed)

    for changes in (from_file, bank.router.diff("quotes@1", "quotes@2").changes):
        found = [(one.level, one.operation) for one in changes if "`provides`" in one.message]
        assert found == [("review" if mapped else "breaking", "GET /quote/{symbol}")]
