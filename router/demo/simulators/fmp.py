"""Financial Modeling Prep: every reply a list, a 402 that is not JSON, and a retired version."""

from router.demo.simulators import market
from router.demo.simulators.base import Routes, Simulator, count, required
from router.demo.wire import DemoReply, Request


class Fmp(Simulator):
    """The key's plan covers US listings only."""

    def routes(self) -> Routes:
        return {
            "GET /stable/quote": self._quote,
            "GET /stable/news/stock": self._news,
            "GET /stable/balance-sheet-statement": self._balance_sheet,
            "GET /stable/search-name": self._search,
        }

    def has_key(self, request: Request) -> bool:
        return request.query.get("apikey") == self.key

    def error(self, status: int, message: str) -> DemoReply:
        return DemoReply({"Error Message": message}, status)

    def throttled(self) -> DemoReply:
        return self.error(429, "Limit Reach . Please upgrade your plan.")

    def not_in_plan(self) -> DemoReply:
        return DemoReply(b"Restricted Endpoint: your subscription does not include it.", 402)

    def _quote(self, request: Request) -> DemoReply:
        symbol = required(request, "symbol")
        timestamp = int(self.now.timestamp())
        if rate := market.rate(symbol[:3], symbol[3:]):
            return DemoReply([{"symbol": symbol, "price": rate, "exchange": "FOREX", "timestamp": timestamp}])
        company = market.company(symbol)
        if company is None or company.currency != "USD":
            return _not_covered(company)
        quote = {
            "symbol": company.ticker,
            "name": company.name,
            "price": company.price,
            "change": company.change,
            "changePercentage": company.change_percent,
            "open": company.previous_close,
            "previousClose": company.previous_close,
            "dayLow": company.low,
            "dayHigh": company.high,
            "volume": market.VOLUME,
            "marketCap": 10 * company.equity,
            "exchange": company.exchange,
            "timestamp": timestamp,
        }
        return DemoReply([quote])

    def _news(self, request: Request) -> DemoReply:
        return DemoReply(
            [
                {
                    "symbol": next(iter(story.scores)),
                    "publishedDate": story.published_at.strftime("%Y-%m-%d %H:%M:%S"),
                    "publisher": market.PUBLISHER,
                    "title": story.title,
                    "text": story.summary,
                    "site": market.SITE,
                    "url": story.url,
                    "image": "",
                }
                for story in market.stories(required(request, "symbols"), self.now)
            ]
        )

    def _balance_sheet(self, request: Request) -> DemoReply:
        company = market.company(required(request, "symbol"))
        if company is None or company.currency != "USD":
            return _not_covered(company)
        statement = {
            "date": market.year_end(self.now),
            "symbol": company.ticker,
            "reportedCurrency": company.currency,
            "fiscalYear": str(self.now.year - 1),
            "period": "FY",
            "cashAndCashEquivalents": company.assets // 10,
            "totalCurrentAssets": company.assets // 4,
            "totalAssets": company.assets,
            "totalLiabilities": company.liabilities,
            "totalStockholdersEquity": company.equity,
        }
        return DemoReply([statement])

    def _search(self, request: Request) -> DemoReply:
        return DemoReply(
            [
                {
                    "symbol": company.ticker,
                    "name": company.name,
                    "currency": company.currency,
                    "exchange": company.exchange,
                    "exchangeFullName": company.exchange,
                }
                for company in market.search(required(request, "query"))[: count(request, "limit", 50)]
            ]
        )


class FmpV3(Fmp):
    """The key's subscription is too new for this version."""

    def routes(self) -> Routes:
        return {"GET /api/v3/quote/*": self._legacy}

    def _legacy(self, request: Request, symbol: str) -> DemoReply:
        return self.error(403, "Legacy Endpoint : only for subscriptions from before August 31, 2025.")


def _not_covered(company: market.Company | None) -> DemoReply:
    if company is None:
        return DemoReply([])
    return DemoReply(b"Premium Query Parameter: your subscription does not include this symbol.", 402)
