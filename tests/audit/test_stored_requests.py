"""A request that waited for approval is sent as it would have been at once."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from uuid import UUID

from router import File
from tests.support.bank import PAY, operation, refused

WAITS = 'permit (principal, action in [Action::"discover", Action::"call"], resource);'
BINARY = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
NOON = datetime(2031, 3, 4, 12, tzinfo=UTC)


class Choice(Enum):
    MOMENT = NOON
    CONTENT = b"PAY 100"


@dataclass
class Payee:
    since: datetime
    photo: bytearray


def test_every_kind_of_value_is_sent_as_the_dry_run_showed(bank):
    bank.prod(WAITS, payments=PAY, files={"/files": {"post": operation("upload", requestBody=BINARY)}})
    uploads = [bytearray(b"PAY 100"), memoryview(b"PAY 100"), Choice.CONTENT, File(bytearray(b"PAY 100"), name="a")]
    fields = {
        "tuple": (NOON, date(2031, 3, 4), time(12, tzinfo=UTC), Choice.MOMENT, UUID(int=7)),
        "local mean time": datetime(1880, 1, 1, tzinfo=timezone(timedelta(seconds=-75))),
        "sets": [{9, 10, 100}, frozenset({NOON})],
        "keys": {NOON: NOON, 7: b"x", Decimal("1E+2"): 1, b"k": NOON},
        "numbers": [1e16, 0.1, Decimal("1.10"), Decimal(5)],
        "payee": Payee(NOON, bytearray(b"x")),
    }

    for name, body in [("payments/pay", fields), *(("files/upload", one) for one in uploads)]:
        shown = bank.tools.dry_run(name, {"body": body}).body
        with refused("approval_required") as stopped:
            bank.tools.call_api(name, {"body": body})
        bank.router.approve(stopped.value.approval_id, actor="supervisor")
        bank.tools.resume(stopped.value.approval_id)
        assert bank.provider(name.partition("/")[0]).requests[-1].body == shown
