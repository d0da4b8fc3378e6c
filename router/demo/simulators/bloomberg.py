"""Bloomberg's HTTP wrapper, illustrative only: a read by POST, with failures inside an "OK"."""

from typing import Any

from router.demo.simulators import market
from router.demo.simulators.base import BadParameter, Routes, Simulator
from router.demo.wire import DemoReply, Request

_REFERENCE_DATA = {"ns": "blp", "service": "refdata", "type": "ReferenceDataRequest"}


class Bloomberg(Simulator):
    def routes(self) -> Routes:
        return {"POST /request": self._reference_data}

    def has_key(self, request: Request) -> bool:
        return True  # The real one asks for a client certificate, which plain HTTP cannot carry.

    def error(self, status: int, message: str) -> DemoReply:
        return DemoReply({"message": message}, status)

    def not_in_plan(self) -> DemoReply:
        return _ok({"responseError": {"message": "The request could not be served."}})

    def _reference_data(self, request: Request) -> DemoReply:
        if request.query != _REFERENCE_DATA:
            raise BadParameter("ns, service or type")
        match request.json():
            case {"securities": list(securities), "fields": list(fields)}:
                return _ok({"securityData": [_security(str(name), fields) for name in securities]})
        raise BadParameter("securities or fields")


def _ok(data: dict[str, Any]) -> DemoReply:
    return DemoReply({"status": 0, "message": "OK", "data": [data]})


def _security(name: str, fields: list[Any]) -> dict[str, Any]:
    entry = {"security": name, "fieldData": {}, "fieldExceptions": []}
    ticker, _, kind = name.partition(" ")
    company = market.company(ticker)
    if company is None or kind != "US Equity" or company.currency != "USD":
        return {**entry, "securityError": {"message": "Unknown security."}}
    return {**entry, "fieldData": {"PX_LAST": company.price} if "PX_LAST" in fields else {}}
