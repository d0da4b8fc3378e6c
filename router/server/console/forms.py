"""Checks on every form: its CSRF token must be the session's, and it acts once however often it is sent."""

import hashlib
import hmac
import time
from dataclasses import dataclass

import anyio
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from router.model.errors import Conflict, Denied
from router.server.console.state import StateStore

_KIND = "submission"
_LONGEST_WAIT_S, _POLL_S = 120, 0.1


class AlreadyAnswered(Exception):
    """This very form was sent before. The sender is led to the same page, with the same message."""

    def __init__(self, url: str, message: str) -> None:
        super().__init__(url)
        self.url, self.message = url, message


@dataclass
class Submission:
    """One sending of a form, whose repeats wait until it has an answer."""

    store: StateStore
    id: str
    is_answered: bool = False

    def answer(self, url: str, message: str) -> None:
        self.store.save(_KIND, [url, message], self.id)
        self.is_answered = True

    def release(self) -> None:
        """Let a form that led to no page, such as one for a download, be sent again."""
        if not self.is_answered:
            self.store.delete(_KIND, self.id)


async def check_form(request: Request, expected: str) -> None:
    given = (await request.form()).get("csrf")
    if not isinstance(given, str) or not hmac.compare_digest(given.encode(errors="replace"), expected.encode()):
        raise Denied("This form is out of date, or came from another site.", hint="Load the page again.")


async def begin_submission(request: Request, store: StateStore) -> Submission | None:
    """Claim this form. A repeat waits for the first, on whichever replica, and raises AlreadyAnswered."""
    if "once" not in await request.form():
        return None
    id, ends = await _fingerprint(request), time.monotonic() + _LONGEST_WAIT_S
    while not await run_in_threadpool(store.claim, _KIND, id):
        if answer := await run_in_threadpool(store.read, _KIND, id):
            raise AlreadyAnswered(*answer)
        if time.monotonic() > ends:
            hint = "Check whether it took effect before you send it again."
            raise Conflict("This form was already sent, and has no answer yet.", hint=hint)
        await anyio.sleep(_POLL_S)
    return Submission(store, id)


async def _fingerprint(request: Request) -> str:
    """Each showing of a page has its own `once` field, so only the same form with the same values matches."""
    digest = hashlib.sha256(repr((request.url.path, request.url.query)).encode())
    for name, value in (await request.form()).multi_items():
        if isinstance(value, UploadFile):
            digest.update(repr((name, value.filename, hashlib.sha256(await value.read()).digest())).encode())
            await value.seek(0)
        else:
            digest.update(repr((name, value)).encode())
    return digest.hexdigest()[:32]
