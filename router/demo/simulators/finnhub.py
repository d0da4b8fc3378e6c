"""Finnhub: an unknown symbol is a 200 full of zeros."""

from decimal import Decimal
from typing import Any

from router.demo.simulators import market
from router.demo.simulators.base import Routes, Simulator, count, required
from router.demo.wire import DemoReply, Request

_FUNDS = (("Example Index Fund", 1_300_000_000, 4_200_000), ("Sample Pension Trust", 410_000_000, -950_000))


class Finnhub(Simulator):
    def routes(self) -> Routes:
        return {
            "GET /api/v1/quote": self._quote,
            "GET /api/v1/company-news": self._company_news,
            "GET /api/v1/news": self._market_news,
            "GET /api/v1/news-sentiment": self._sentiment,
            "GET /api/v1/stock/financials": self._financials,
            "GET /api/v1/stock/fund-ownership": self._ownership,
            "GET /api/v1/search": self._search,
            "GET /api/v1/forex/rates": self._rates,
        }

    def has_key(self, request: Request) -> bool:
        return self.key in (request.query.get("token"), request.headers.get("x-finnhub-token"))

    def error(self, status: int, message: str) -> DemoReply:
        return DemoReply({"error": message}, status)

    def throttled(self) -> DemoReply:
        return self.error(429, "API limit reached. Please try again later.")

    def _quote(self, request: Request) -> DemoReply:
        company = market.company(required(request, "symbol"))
        if company is None:
            return DemoReply({"c": 0, "d": None, "dp": None, "h": 0, "l": 0, "o": 0, "pc": 0, "t": 0})
        return DemoReply(
            {
                "c": company.price,
                "d": company.change,
                "dp": company.change_percent,
                "h": company.high,
                "l": company.low,
                "o": company.previous_close,
                "pc": company.previous_close,
                "t": int(self.now.timestamp()),
            }
        )

    def _company_news(self, request: Request) -> DemoReply:
        first, last = required(request, "from"), required(request, "to")
        stories = market.stories(required(request, "symbol"), self.now)
        in_range = [story for story in stories if first <= story.published_at.date().isoformat() <= last]
        return DemoReply([_story(story, "company") for story in in_range])

    def _market_news(self, request: Request) -> DemoReply:
        category, after = required(request, "category"), count(request, "minId", 0)
        return DemoReply([_story(story, category) for story in market.stories(None, self.now) if story.id > after])

    def _sentiment(self, request: Request) -> DemoReply:
        symbol = required(request, "symbol")
        if market.company(symbol) is None:
            return DemoReply({"symbol": symbol})
        return DemoReply(
            {
                "symbol": symbol,
                "companyNewsScore": Decimal("0.61"),
                "sectorAverageNewsScore": Decimal("0.52"),
                "sectorAverageBullishPercent": Decimal("0.58"),
                "sentiment": {"bullishPercent": Decimal("0.6667"), "bearishPercent": Decimal("0.3333")},
                "buzz": {"articlesInLastWeek": 3, "weeklyAverage": 3, "buzz": 1},
            }
        )

    def _financials(self, request: Request) -> DemoReply:
        symbol, statement, _ = (required(request, name) for name in ("symbol", "statement", "freq"))
        company = market.company(symbol) if statement == "bs" else None
        periods = [{"period": market.year_end(self.now), "totalAssets": company.assets}] if company else []
        return DemoReply({"symbol": symbol, "financials": periods})

    def _ownership(self, request: Request) -> DemoReply:
        symbol = required(request, "symbol")
        funds = _FUNDS[: count(request, "limit", len(_FUNDS))] if market.company(symbol) else ()
        same = {"filingDate": market.year_end(self.now), "portfolioPercent": Decimal("4.5")}
        holders = [{"name": name, "share": shares, "change": change, **same} for name, shares, change in funds]
        return DemoReply({"symbol": symbol, "ownership": holders})

    def _search(self, request: Request) -> DemoReply:
        found = [
            {"symbol": match.ticker, "displaySymbol": match.ticker, "description": match.name, "type": "Common Stock"}
            for match in market.search(required(request, "q"))
        ]
        return DemoReply({"count": len(found), "result": found})

    def _rates(self, request: Request) -> DemoReply:
        base = request.query.get("base", "EUR")
        rates = {quote: rate for quote in market.PER_DOLLAR if (rate := market.rate(base, quote))}
        return DemoReply({"base": base, "quote": rates})


def _story(story: market.NewsStory, category: str) -> dict[str, Any]:
    return {
        "id": story.id,
        "category": category,
        "datetime": int(story.published_at.timestamp()),
        "headline": story.title,
        "summary": story.summary,
        "source": market.PUBLISHER,
        "url": story.url,
        "image": "",
        "related": ",".join(story.scores),
    }
