"""Replies that are a link to something else, or that never end."""

import gzip

import pytest

from router.adapters import Dispatcher
from tests.support.bank import operation, refused
from tests.support.provider import reply

EVENTS = "text/event-stream"


def both(responses):
    return {"/it": {"get": operation("read", responses=responses), "post": operation("write", responses=responses)}}


def stream(media_type):
    return both({"200": {"content": {media_type: {}}}})


def unfinished(body, *, stays_open=False):
    def answer(handler):
        handler.close_connection = True
        handler.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Type: {EVENTS}\r\nContent-Length: 999\r\n\r\n{body}".encode())
        if stays_open:
            handler.rfile.read(1)

    return answer


def test_only_a_declared_303_with_a_location_settles_a_write(bank):
    see_other = reply(b"", 303, {"Location": "/payments/7"})
    declared = bank.add("declared", both({"303": {}})).answers(see_other, reply(b"", 303))
    bank.add("silent", both({"200": {}})).answers(see_other)

    result = bank.tools.call_api("declared/write")

    assert (result.status, result.headers["location"], len(declared.requests)) == (303, "/payments/7", 1)
    for name in ("declared/write", "silent/write"):
        with refused("outcome_unknown"):
            bank.tools.call_api(name)


def test_a_link_to_a_file_store_is_given_and_neither_fetched_nor_recorded(bank):
    link = f"{bank.provider('store').origin}/f?ticket=abc123"
    bank.add("declared", both({"302": {}})).answers(reply(b"", 302, {"Location": link}))
    bank.add("silent", both({"200": {}})).answers(reply(b"", 302, {"Location": link}))

    assert bank.tools.call_api("declared/read").data == {"location": link}
    with refused("upstream_failed") as failed:
        bank.tools.call_api("silent/read")

    assert failed.value.details["location"] == link
    assert bank.provider("store").requests == []
    assert "abc123" not in str(bank.records())


@pytest.mark.parametrize("stays_open", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_stream_that_is_cut_short_gives_its_whole_events(bank, stays_open):
    bank.add("feed", stream(EVENTS)).answers(unfinished("data: 1\n\ndata: 20\n", stays_open=stays_open))

    result = bank.tools.call_api("feed/read", timeout_s=1)
    with refused("outcome_unknown") as unknown:
        bank.tools.call_api("feed/write", timeout_s=1)

    assert (result.data, result.complete, unknown.value.details["body"]) == ("data: 1\n\n", False, "data: 1\n\n")


def test_a_stream_stops_at_the_size_cap_however_well_it_compresses(bank):
    bank.configure("[gateway]\nmax_reply_bytes = 2004\n")
    headers = {"Content-Type": "application/stream+json", "Content-Encoding": "gzip"}
    bank.add("feed", stream(headers["Content-Type"])).answers(reply(gzip.compress(b'{"n":1}\n' * 9999), 200, headers))

    result = bank.tools.call_api("feed/read")

    assert (result.data, result.complete) == ([{"n": 1}] * 250, False)


@pytest.mark.parametrize(
    ("media_type", "form"),
    [(EVENTS, "data: %s\n\n"), ("application/x-ndjson", "%s\n"), ("application/stream+json", "%s\n")],
)
def test_marked_values_in_events_do_not_reach_a_model(bank, media_type, form):
    provider = bank.add("feed", stream(media_type), personal={"holder.name": "Name"})
    provider.answers(reply(form % '{"holder": {"name": "Erika Muster"}}' * 2, headers={"Content-Type": media_type}))

    told = Dispatcher(bank.tools).call("call_api", {"name": "feed/read"})

    assert not told.failed
    assert "Erika" not in told.text
