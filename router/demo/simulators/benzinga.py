"""Benzinga: quotes 15 minutes old and keyed by symbol, mail-style dates, and errors in several shapes."""

from datetime import timedelta, timezone
from decimal import Decimal
from email.utils import format_datetime

from router.demo.simulators import market
from router.demo.simulators.base import BadParameter, Routes, Simulator, count, required
from router.demo.wire import DemoReply, Request

_NEW_YORK = timezone(timedelta(hours=-4))
_CENT = Decimal("0.01")


class Benzinga(Simulator):
    def routes(self) -> Routes:
        return {
            "GET /api/v2/news": self._news,
            "GET /api/v2/quoteDelayed": self._quotes,
            "GET /api/v3/fundamentals/balance-sheet": self._balance_sheet,
        }

    def has_key(self, request: Request) -> bool:
        in_header = request.headers.get("authorization") == f"token {self.key}"
        return in_header or request.query.get("token") == self.key

    def error(self, status: int, message: str) -> DemoReply:
        return DemoReply({"ok": False, "errors": [{"code": str(status), "id": "simulated", "value": message}]}, status)

    def bad_key(self, request: Request) -> DemoReply:
        return DemoReply("Access denied.", 401)

    def throttled(self) -> DemoReply:
        return DemoReply({"message": "Too many requests."}, 429)

    def _news(self, request: Request) -> DemoReply:
        if "application/json" not in request.headers.get("accept", ""):
            raise BadParameter("accept")
        has_teaser = request.query.get("displayOutput") in ("abstract", "full")
        stories = market.stories(request.query.get("tickers"), self.now)
        return DemoReply(
            [
                {
                    "id": story.id,
                    "title": story.title,
                    "teaser": story.summary if has_teaser else "",
                    "body": "",
                    "author": market.PUBLISHER,
                    "created": format_datetime(story.published_at.astimezone(_NEW_YORK)),
                    "updated": format_datetime(self.now.astimezone(_NEW_YORK)),
                    "url": story.url,
                    "stocks": [{"name": ticker} for ticker in story.scores],
                    "channels": [],
                    "tags": [],
                }
                for story in stories[: count(request, "pageSize", 15)]
            ]
        )

    def _quotes(self, request: Request) -> DemoReply:
        traded_at = self.now - timedelta(minutes=15)
        return DemoReply(
            {
                company.ticker: {
                    "symbol": company.ticker,
                    "lastTradePrice": company.price,
                    "lastTradeTime": int(traded_at.timestamp()) * 1000,
                    "bidPrice": company.price - _CENT,
                    "askPrice": company.price + _CENT,
                    "close": company.previous_close,
                    "change": company.change,
                    "changePercent": company.change_percent,
                    "volume": market.VOLUME,
                }
                for symbol in required(request, "symbols").split(",")
                if (company := market.company(symbol))
            }
        )

    def _balance_sheet(self, request: Request) -> DemoReply:
        required(request, "symbols")
        return DemoReply({"ok": True, "data": []})  # All that the owner's example shows.
