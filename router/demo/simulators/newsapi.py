"""NewsAPI: keywords only, the key in a header, and a code in every error."""

from router.demo.simulators import market
from router.demo.simulators.base import Routes, Simulator, count
from router.demo.wire import DemoReply, Request


class NewsApi(Simulator):
    def routes(self) -> Routes:
        return {"GET /v2/everything": self._articles, "GET /v2/top-headlines": self._top_headlines}

    def has_key(self, request: Request) -> bool:
        return request.headers.get("x-api-key") == self.key

    def error(self, status: int, message: str) -> DemoReply:
        return _error(status, "parameterInvalid", message)

    def bad_key(self, request: Request) -> DemoReply:
        code = "apiKeyInvalid" if "x-api-key" in request.headers else "apiKeyMissing"
        return _error(401, code, "The API key is missing or wrong.")

    def throttled(self) -> DemoReply:
        return _error(429, "rateLimited", "This plan allows 100 requests in 24 hours.")

    def not_in_plan(self) -> DemoReply:
        return _error(401, "apiKeyDisabled", "The API key has been disabled.")

    def _top_headlines(self, request: Request) -> DemoReply:
        if "sources" in request.query and request.query.keys() & {"country", "category"}:
            return self.error(400, "sources cannot be combined with country or category.")
        return self._articles(request)

    def _articles(self, request: Request) -> DemoReply:
        if not request.query.keys() & {"q", "sources", "domains", "country", "category", "language"}:
            return _error(400, "parametersMissing", "The search is too broad.")
        words = request.query.get("q", "").casefold()
        articles = [
            {
                "source": {"id": None, "name": market.PUBLISHER},
                "author": None,
                "title": story.title,
                "description": story.summary,
                "url": story.url,
                "urlToImage": None,
                "publishedAt": story.published_at.strftime("%Y-%m-%dT%H:%M:%SZ"),
            }
            for story in market.stories(None, self.now)
            if words in f"{story.title} {story.summary}".casefold()
        ]
        size = count(request, "pageSize", 100)
        page = articles[size * max(count(request, "page", 1) - 1, 0) :][:size]
        return DemoReply({"status": "ok", "totalResults": len(articles), "articles": page})


def _error(status: int, code: str, message: str) -> DemoReply:
    return DemoReply({"status": "error", "code": code, "message": message}, status)
