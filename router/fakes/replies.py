"""Answers a request in its provider's place."""

from collections.abc import Callable
from functools import partial
from urllib.parse import parse_qsl

from router.catalog import Entry
from router.fakes.last_page import as_last_page
from router.fakes.messages import DemoReply, Request
from router.fakes.samples import fits, sample_reply, success_status
from router.openapi import HttpRequest, media
from router.transport import HttpReply


def reply_from_spec(entry: Entry, request: Request) -> DemoReply:
    """Make the success reply that the spec describes. A list in it has one page."""
    operation = entry.written_spec
    body, status = sample_reply(operation), success_status(operation)
    if body is None or operation.reply is None or status == 204:
        return DemoReply(b"", status)
    declared = operation.reply.media_type or media.JSON
    if media.kind_of(declared) in ("json", "any") or not isinstance(body, str):
        return DemoReply(as_last_page(body, entry.config.pagination, request, partial(fits, operation)), status)
    return DemoReply(body.encode(), status, {"Content-Type": media.concrete(declared, binary=True)})


def exchange(answer: Callable[[Entry, Request], DemoReply], entry: Entry, sent: HttpRequest) -> HttpReply:
    """Give the gateway's request to `answer`, and return its reply as the transport would."""
    request = Request(
        method=sent.method,
        path=sent.path,
        query=dict(parse_qsl(sent.query, keep_blank_values=True)),
        headers={name.lower(): value for name, value in sent.headers},
        body=sent.body or b"",
    )
    reply = answer(entry, request)
    headers = {"content-type": media.JSON} | {name.lower(): value for name, value in reply.headers.items()}
    return HttpReply(reply.status, headers, reply.content())
