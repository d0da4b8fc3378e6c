"""Going on with a list from where a bound stopped it, rules for a whole API, and notes on pages without a rule."""

import json

import pytest

from router import Router
from router.adapters.dispatcher import Dispatcher
from tests.gateway.test_paging import CURSOR, LINK, LIST, PAGE, add, page
from tests.support.bank import operation, parameter, refused
from tests.support.provider import reply
from tests.support.server import serving

NEXT = '</items?p=2>; rel="next"'


@pytest.mark.parametrize(
    ("rule", "query"),
    [(CURSOR, "after=a"), (PAGE, "page=2"), (PAGE | {"style": "offset", "argument": "skip"}, "skip=2"), (LINK, "p=2")],
)
def test_every_style_continues_from_a_results_next(bank, rule, query):
    provider = add(bank, rule | {"max_pages": 1}).answers(page(1, 2, next="a", link=NEXT), page(3))

    first = bank.tools.call_api("api/list")
    preview = bank.tools.dry_run("api/list", continue_from=first.next)
    rest = bank.tools.call_api("api/list", continue_from=first.next)

    assert rest.data["data"]["items"] == [3]
    assert provider.requests[1].target == f"/items?{query}"
    assert preview.url.endswith(query)


def test_next_serves_only_its_own_caller_operation_and_arguments(bank):
    provider = add(bank, LINK).answers(page(1, link=NEXT))
    bank.add("other", LIST, pagination=LINK)
    token = bank.tools.call_api("api/list", max_pages=1).next

    for tools, name, arguments, given in [
        (bank.toolbox("stranger"), "api/list", {}, token),
        (bank.tools, "other/list", {}, token),
        (bank.tools, "api/list", {"after": "x"}, token),
        *((bank.tools, "api/list", {}, text) for text in (token[:-4], "", "é", "/items?p=2", "A" * 80)),
    ]:
        with refused("invalid_arguments", "continue_from"):
            tools.call_api(name, arguments, continue_from=given)
    assert len(provider.requests) == 1


def test_policy_is_asked_again_when_a_list_is_continued(bank):
    bank.prod('@id("all") permit (principal, action, resource);', api=(LIST, {"pagination": LINK}))
    provider = bank.provider("api").answers(page(1, link=NEXT))
    token = bank.tools.call_api("api/list", max_pages=1).next
    bank.prod('@id("look") permit (principal, action == Action::"discover", resource);')

    with refused("denied"):
        bank.tools.call_api("api/list", continue_from=token)
    assert len(provider.requests) == 1


def test_no_next_is_given_for_a_link_that_leaves_the_server(bank):
    add(bank, LINK).answers(page(1, link='<https://elsewhere.invalid/items>; rel="next"'))

    result = bank.tools.call_api("api/list", max_pages=1)

    assert (result.complete, result.next) == (False, None)


def test_a_gathered_capability_continues_only_the_banks_with_unread_pages(bank):
    accounts = {"AccountList": {"each": "data.items", "result": {"account_id": "@"}}}
    entry = {"list": {"pagination": LINK, "provides": accounts}}
    short = bank.add("short", LIST, issuer="short", operations=entry).answers(page("s1"))
    bank.add("long", LIST, issuer="long", operations=entry).answers(page("l1", link=NEXT), page("l2"))

    first = bank.tools.call_api("AccountList", max_pages=1)
    rest = bank.tools.call_api("AccountList", continue_from=first.next)

    assert sorted(account["account_id"] for account in first.data) == ["l1", "s1"]
    assert ([account["account_id"] for account in rest.data], rest.complete, rest.next) == (["l2"], True, None)
    assert len(short.requests) == 1
    with refused("invalid_arguments", "continue_from"):
        bank.tools.call_api("AccountList", continue_from="nonsense")


def test_a_remote_toolbox_and_a_models_tool_call_continue(bank):
    add(bank, LINK | {"max_pages": 1}).answers(page(1, link=NEXT), page(2), page(1, link=NEXT), page(2))

    with serving(bank.router) as served, Router.connect(served.url, token=served.token("agent")) as remote:
        tools = remote.toolbox()
        rest = tools.call_api("api/list", continue_from=tools.call_api("api/list").next)
    dispatcher = Dispatcher(bank.tools)
    first = json.loads(dispatcher.call("call_api", {"name": "api/list"}).text)
    second = json.loads(dispatcher.call("call_api", {"name": "api/list", "continue_from": first["next"]}).text)

    assert rest.data["data"]["items"] == second["data"]["data"]["items"] == [2]


def test_an_apis_rule_applies_only_to_the_reads_that_it_fits(bank):
    paths = LIST | {
        "/all": {"get": operation("all")},
        "/one": {"get": operation("one", parameter("page"))},
        "/new": {"post": operation("new", parameter("page"))},
    }
    provider = bank.add("api", paths, pagination=PAGE)
    provider.answers(page(1), page(2), page(), page(3), reply({"data": "text"}), page(4))

    results = [bank.tools.call_api(f"api/{name}") for name in ("list", "all", "one", "new")]

    assert [result.data["data"] for result in results] == [{"items": [1, 2]}, {"items": [3]}, "text", {"items": [4]}]
    assert all(result.complete for result in results)
    assert len(provider.requests) == 6


@pytest.mark.parametrize(
    ("answer", "sign"),
    [
        (page(1, link=NEXT), "`Link` header"),
        (page(1, Links={"Next": "/items?p=2"}), "`Links.Next`"),
        (page(1, has_more=True), "`has_more`"),
        (page(1, meta={"totalRecords": 620}), "`meta.totalRecords`"),
        (reply([1], headers={"X-Next-Cursor": "a"}), "`x-next-cursor` header"),
        (page(1, next=None, totalCount=1), None),
        (page(1, next_cursor="a", has_more=False), None),
        (reply({"next": "2031-01-01"}), None),
    ],
)
def test_without_a_rule_a_note_says_when_a_reply_has_a_next_page(bank, answer, sign):
    bank.add("api", LIST).answers(answer)

    notes = bank.tools.call_api("api/list").notes

    assert [sign in note for note in notes] == ([True] if sign else [])


def test_next_reaches_a_model_whole_when_the_reply_is_trimmed(bank):
    rows = [{"text": "word " * 100, "number": number} for number in range(500)]
    add(bank, CURSOR | {"max_pages": 1}).answers(page(*rows, next="c" * 400), page(2))
    dispatcher = Dispatcher(bank.tools, max_chars=4000)

    first = json.loads(dispatcher.call("call_api", {"name": "api/list"}).text)

    assert bank.tools.call_api("api/list", continue_from=first["next"]).data["data"]["items"] == [2]


def test_next_outlasts_a_rotation_and_is_refused_once_its_key_is_retired(bank, monkeypatch):
    monkeypatch.setattr("router.keyring.ring.LEASE_S", 0)
    add(bank, CURSOR | {"max_pages": 1}).answers(page(1, 2, next="a"), page(3))
    first = bank.tools.call_api("api/list")

    bank.router.audit.rotate_key()
    assert bank.tools.call_api("api/list", continue_from=first.next).data["data"]["items"] == [3]
    bank.router.audit.rotate_key(retire=True)
    with refused("invalid_arguments", "continue_from"):
        bank.tools.call_api("api/list", continue_from=first.next)
