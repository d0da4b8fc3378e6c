"""How lists continue, as worked out from a spec, and what happens when a provider does not keep to its spec."""

import pytest

from tests.support.bank import operation, parameter
from tests.support.provider import reply

TEXT, NUMBER, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


def record(**members):
    return {"type": "object", "properties": members}


ROWS = {"type": "array", "items": record(id=TEXT)}
PAGE = parameter("page", kind="integer")
OFFSET = parameter("offset", kind="integer")
LINKED = record(data=ROWS, links=record(next=TEXT))


def add(bank, schema, *parameters, headers=(), path="/entries", **manifest):
    response = {"description": "OK", "content": {"application/json": {"schema": schema}}}
    response["headers"] = {name: {"schema": TEXT} for name in headers}
    paths = {path: {"get": operation("list", *parameters, responses={"200": response})}}
    return bank.add("api", paths, **{"infer": True, **manifest})


def rule(bank):
    entries = bank.router.manifest("api").get("operations", {})
    return next((entry.get("pagination") for entry in entries.values()), None)


def rows(*ids):
    return [{"id": name} for name in ids]


@pytest.mark.parametrize(
    ("schema", "parameters", "headers", "answers", "query"),
    [
        (LINKED, [], [], [({"links": {"next": "/entries?p=2"}}, {}), ({}, {})], "p=2"),
        (record(data=ROWS), [], ["Link"], [({}, {"Link": '</entries?p=2>; rel="next"'}), ({}, {})], "p=2"),
        (
            record(data=ROWS, nextPageToken=TEXT),
            [parameter("pageToken")],
            [],
            [({"nextPageToken": "t"}, {}), ({}, {})],
            "pageToken=t",
        ),
        (record(data=ROWS), [parameter("cursor")], ["Next-Cursor"], [({}, {"Next-Cursor": "t"}), ({}, {})], "cursor=t"),
        (
            record(data=ROWS, has_more=FLAG),
            [parameter("starting_after")],
            [],
            [({"has_more": True}, {}), ({"has_more": False}, {})],
            "starting_after=b",
        ),
        (record(data=ROWS, totalPages=NUMBER), [PAGE], [], [({"totalPages": 2}, {})] * 2, "page=2"),
        (record(data=ROWS, totalPages=NUMBER), [PAGE], [], [({"totalPages": 2, "page": 0}, {})] * 2, "page=1"),
        (record(data=ROWS, totalCount=NUMBER), [OFFSET], [], [({"totalCount": 3}, {})] * 2, "offset=2"),
    ],
    ids=["link", "link-header", "cursor", "cursor-header", "last-id", "page", "page-from-zero", "offset"],
)
def test_each_way_of_paging_is_recognised_and_followed(bank, schema, parameters, headers, answers, query):
    pages = zip((rows("a", "b"), rows("c")), answers, strict=True)
    provider = add(bank, schema, *parameters, headers=headers)
    provider.answers(*(reply({"data": items, **body}, headers=sent) for items, (body, sent) in pages))

    result = bank.tools.call_api("api/list")

    assert (result.data["data"], result.complete, result.next) == (rows("a", "b", "c"), True, None)
    assert [request.target for request in provider.requests] == ["/entries", f"/entries?{query}"]


@pytest.mark.parametrize(
    ("schema", "parameters"),
    [
        (record(data=ROWS), [parameter("limit", kind="integer")]),
        (record(data=ROWS), [parameter("cursor")]),
        (record(debits=ROWS, credits=ROWS), [PAGE]),
        (record(data=ROWS), [OFFSET | {"description": "The time zone's offset from UTC."}]),
        (record(data=record(address=record(lines={"type": "array", "items": TEXT})), links=record(next=TEXT)), []),
    ],
    ids=["no-position", "no-next-cursor", "two-lists", "other-offset", "one-resource"],
)
def test_nothing_is_inferred_where_the_spec_leaves_doubt(bank, schema, parameters):
    add(bank, schema, *parameters)

    assert rule(bank) is None


FIRST = {"data": rows("a", "b")}


@pytest.mark.parametrize(
    ("schema", "answers", "cause"),
    [
        (record(data=ROWS), [reply({"data": {"rows": rows("a")}})], "not where the spec says"),
        (record(data=ROWS), [reply(FIRST), reply(FIRST)], "same page again"),
        (record(data=ROWS), [reply(FIRST), reply(status=400)], "could not be read"),
        (record(data=ROWS), [reply(FIRST), reply({"data": "none"})], "no list"),
        (LINKED, [reply(FIRST | {"links": {"next": "https://elsewhere.invalid/entries"}})], "another origin"),
        (LINKED, [reply(FIRST | {"links": {"next": "c2Vjb25k"}})], "not a URL"),
        (LINKED, [reply(FIRST | {"has_more": True})], "`has_more`"),
    ],
    ids=["no-list", "page-ignored", "page-refused", "later-no-list", "other-origin", "no-url", "other-marker"],
)
def test_a_rule_that_does_not_fit_still_delivers_the_first_reply(bank, schema, answers, cause):
    provider = add(bank, schema, PAGE).answers(*answers)

    result = bank.tools.call_api("api/list")

    assert result.data["data"] in (rows("a", "b"), {"rows": rows("a")})
    assert not result.complete
    assert cause in result.notes[-1]
    assert len(provider.requests) == len(answers)


def test_a_provider_that_gives_everything_when_no_page_is_named_yields_no_duplicates(bank):
    add(bank, record(data=ROWS), PAGE).answers(reply({"data": rows("a", "b", "c")}), reply({"data": rows("c")}))

    result = bank.tools.call_api("api/list")

    assert (result.data["data"], result.complete) == (rows("a", "b", "c"), True)


def test_a_second_list_on_a_later_page_is_not_dropped_in_silence(bank):
    first = FIRST | {"links": {"next": "/entries?p=2"}}
    add(bank, LINKED).answers(reply(first), reply({"data": rows("c"), "pending": rows("d")}))

    result = bank.tools.call_api("api/list")

    assert (result.data["data"], result.complete) == (rows("a", "b", "c"), False)
    assert "`pending`" in result.notes[-1]


def test_a_failed_later_page_can_be_asked_for_again(bank):
    first = reply(FIRST | {"links": {"next": "/entries?p=2"}})
    provider = add(bank, LINKED).answers(first, reply(status=503), reply({"data": rows("c")}))

    rest = bank.tools.call_api("api/list", continue_from=bank.tools.call_api("api/list").next)

    assert (rest.data["data"], rest.complete, provider.requests[-1].target) == (rows("c"), True, "/entries?p=2")
