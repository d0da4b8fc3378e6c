"""Marketaux: three stories a call, a score for each company, and 402 when the day's calls are used."""

from typing import Any

from router.demo.simulators import market
from router.demo.simulators.base import Routes, Simulator, count
from router.demo.wire import DemoReply, Request

_CODES = {
    400: "malformed_parameters",
    401: "invalid_api_token",
    402: "usage_limit_reached",
    403: "endpoint_access_restricted",
    404: "invalid_api_endpoint",
}


class Marketaux(Simulator):
    def routes(self) -> Routes:
        return {"GET /v1/news/all": self._news, "GET /v1/entity/search": self._search}

    def has_key(self, request: Request) -> bool:
        return request.query.get("api_token") == self.key

    def error(self, status: int, message: str) -> DemoReply:
        return DemoReply({"error": {"code": _CODES[status], "message": message}}, status)

    def throttled(self) -> DemoReply:
        body = self.error(402, "The day's requests are used up.").body
        return DemoReply(body, 402, {"X-UsageLimit-Limit": "100", "X-UsageLimit-Remaining": "0"})

    def _news(self, request: Request) -> DemoReply:
        stories = [
            {
                "uuid": f"00000000-0000-4000-8000-{story.id:012}",
                "title": story.title,
                "description": story.summary,
                "snippet": story.summary,
                "url": story.url,
                "source": market.SITE,
                "published_at": story.published_at.strftime("%Y-%m-%dT%H:%M:%S.000000Z"),
                "entities": [
                    {**_entity(market.COMPANIES[ticker]), "match_score": 20, "sentiment_score": score}
                    for ticker, score in story.scores.items()
                ],
            }
            for story in market.stories(request.query.get("symbols"), self.now)
        ]
        return _page(request, stories, size=3)

    def _search(self, request: Request) -> DemoReply:
        found = market.search(request.query.get("search", ""))
        return _page(request, [_entity(company) for company in found], size=50)


def _entity(company: market.Company) -> dict[str, Any]:
    return {
        "symbol": company.ticker,
        "name": company.name,
        "type": "equity",
        "industry": "Technology",
        "exchange": company.exchange,
        "country": "us" if company.currency == "USD" else "de",
    }


def _page(request: Request, items: list[dict[str, Any]], *, size: int) -> DemoReply:
    page = max(count(request, "page", 1), 1)
    data = items[size * (page - 1) : size * page]
    return DemoReply({"meta": {"found": len(items), "returned": len(data), "limit": size, "page": page}, "data": data})
