"""TickerTick: no key, and lower-case tickers inside a query language. Its errors' shape is a guess."""

import re

from router.demo.simulators import market
from router.demo.simulators.base import Routes, Simulator, count
from router.demo.wire import DemoReply, Request


class TickerTick(Simulator):
    def routes(self) -> Routes:
        return {"GET /feed": self._feed, "GET /tickers": self._search}

    def has_key(self, request: Request) -> bool:
        return True

    def error(self, status: int, message: str) -> DemoReply:
        return DemoReply(message.encode(), status, {"Content-Type": "text/plain"})

    def _feed(self, request: Request) -> DemoReply:
        query = request.query.get("q", "")
        tickers = re.findall(r"\b(?:z|tt):([a-z.]+)", query)
        found = market.stories(",".join(tickers), self.now) if tickers or not query else []
        ids = [f"-{story.id}" for story in found]
        start = ids.index(last) + 1 if (last := request.query.get("last", "")) in ids else 0
        stories = [
            {
                "id": f"-{story.id}",
                "title": story.title,
                "url": story.url,
                "site": market.SITE,
                "time": int(story.published_at.timestamp()) * 1000,
                "description": story.summary,
                "tickers": [ticker.lower() for ticker in story.scores],
            }
            for story in found[start:][: count(request, "n", 30)]
        ]
        return DemoReply({"stories": stories, "last_id": stories[-1]["id"]} if stories else {"stories": []})

    def _search(self, request: Request) -> DemoReply:
        found = market.search(request.query.get("p", ""))[: count(request, "n", 10)]
        return DemoReply({"tickers": [{"ticker": match.ticker, "company_name": match.name} for match in found]})
