"""Lists that continue on further pages."""

import pytest

from tests.support.bank import operation, parameter, refused
from tests.support.provider import reply

ARGUMENTS = [parameter("after"), parameter("page", kind="integer"), parameter("skip")]
LIST = {"/items": {"get": operation("list", *ARGUMENTS)}}
CURSOR = {"style": "cursor", "items": "data.items", "argument": "after", "next": "next"}
PAGE = {"style": "page", "items": "data.items", "argument": "page"}
LINK = {"style": "link", "items": "data.items"}


def page(*items, link=None, **more):
    return reply({"data": {"items": list(items)}, **more}, headers={"Link": link})


def add(bank, rule, paths=LIST, **manifest):
    return bank.add("api", paths, operations={"list": {"pagination": rule}}, **manifest)


@pytest.mark.parametrize(
    ("rule", "answers", "queries"),
    [
        (CURSOR, [page(1, 2, next="a"), page(next="b"), page(3, next="")], ["after=a", "after=b"]),
        (PAGE, [page(1, 2), page(3), page()], ["page=2", "page=3"]),
        (PAGE, [page(1, 2), page(3), reply({})], ["page=2", "page=3"]),
        (PAGE, [page(1, 2), page(3), reply(status=404)], ["page=2", "page=3"]),
        (PAGE | {"first_page": 0, "more": "more"}, [page(1, 2, more=True), page(3, more=False)], ["page=1"]),
        (PAGE | {"style": "offset", "argument": "skip"}, [page(1, 2), page(3), page()], ["skip=2", "skip=3"]),
        (LINK, [page(1, 2, link='</items?p=0>; rel="prev", </items?p=1,2>; rel="next"'), page(3)], ["p=1,2"]),
        (LINK | {"next": "next"}, [page(1, 2, next="items?p=2"), page(3, next=None)], ["p=2"]),
    ],
    ids=["cursor", "page", "page-empty", "page-404", "page-more", "offset", "link-header", "link-body"],
)
def test_each_style_gathers_the_list_and_records_every_page(bank, rule, answers, queries):
    provider = add(bank, rule).answers(*answers)

    result = bank.tools.call_api("api/list")

    assert (result.data["data"]["items"], result.complete, result.status) == ([1, 2, 3], True, 200)
    assert [one.target for one in provider.requests] == ["/items", *(f"/items?{query}" for query in queries)]
    assert [one.kind for one in bank.records(call_id=result.audit_id)] == ["intent", "outcome"] * len(answers)


def test_cursor_may_go_in_the_body_of_a_read(bank):
    paths = {"/items": {"post": operation("list", body=True)}}
    provider = add(bank, CURSOR | {"argument": "body.options.cursor"}, paths, effect="read")
    provider.answers(page(1, next="a"), page(2))

    assert bank.tools.call_api("api/list", {"body": {"q": 1}}, select="data.items").data == [1, 2]
    assert provider.requests[1].json == {"q": 1, "options": {"cursor": "a"}}


@pytest.mark.parametrize(("asked", "pages"), [(None, 3), (2, 2), (50, 3)])
def test_pages_are_bounded_and_the_result_says_where_to_go_on(bank, asked, pages):
    add(bank, PAGE | {"max_pages": 3}).answers(*map(page, range(9)))

    result = bank.tools.call_api("api/list", {"page": 5}, max_pages=asked)

    assert (result.data["data"]["items"], result.complete) == (list(range(pages)), False)
    assert f"`page` = {5 + pages}" in result.notes[0]


def test_size_cap_bounds_the_pages_together(bank):
    bank.configure("[gateway]\nmax_reply_bytes = 200")
    provider = add(bank, PAGE).answers(*(page(letter * 100) for letter in "abcd"))

    assert (bank.tools.call_api("api/list").complete, len(provider.requests)) == (False, 2)


def test_each_page_counts_against_the_limit_and_a_failure_keeps_what_was_read(bank):
    add(bank, PAGE, rate_limits="2/day").answers(page(1), page(2), page(3))

    with refused("rate_limited") as caught:
        bank.tools.call_api("api/list")

    assert caught.value.partial["data"]["items"] == [1, 2]


def test_each_page_has_retries_of_its_own(bank):
    down = reply(status=503)
    add(bank, PAGE, rate_limits="1/second").answers(page(1), page(2), page(3), page(4), page())
    assert bank.tools.call_api("api/list", select="data.items").data == [1, 2, 3, 4]

    provider = add(bank, PAGE).answers(page(1), down, down, page(2), down, down, page())
    assert bank.tools.call_api("api/list", select="data.items").data == [1, 2]
    assert [one.query["page"] for one in provider.requests[-6:]] == list("222333")


@pytest.mark.parametrize(
    ("rule", "answers", "mentions"),
    [
        (CURSOR, [page(1, next="a"), page(2, next="a")], "circle"),
        (CURSOR, [page(1, next="a"), reply(status=404)], "404"),
        (PAGE, [page(1)], "same page"),
        (PAGE, [reply({"data": {"items": 3}})], "no list"),
    ],
)
def test_broken_paging_fails_and_does_not_pass_for_a_whole_list(bank, rule, answers, mentions):
    add(bank, rule).answers(*answers)

    with refused("upstream_failed", mentions):
        bank.tools.call_api("api/list")


def test_next_link_that_repeats_the_key_works_and_shows_it_to_nobody(bank, monkeypatch):
    monkeypatch.setenv("LIST_KEY", "the-real-key")
    provider = add(bank, LINK | {"next": "next"}, credential="env:LIST_KEY", auth="query:key")
    provider.answers(page(1, next="/items?key=the-real-key&p=2"), page(2))

    result = bank.tools.call_api("api/list")

    assert sorted(provider.requests[1].pairs) == [("key", "the-real-key"), ("p", "2")]
    assert "the-real-key" not in repr(result)


def test_a_page_that_is_no_number_is_refused_unsent(bank):
    paged = {"list": {"pagination": {"style": "page", "argument": "page"}}}
    provider = bank.add("rows", {"/rows": {"get": operation("list", parameter("page"))}}, operations=paged)

    with refused("invalid_arguments", "whole number"):
        bank.tools.call_api("rows/list", {"page": "abc"})

    assert provider.requests == []
