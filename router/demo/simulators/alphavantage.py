"""Alpha Vantage: one path, numbers as text, and every failure a 200."""

import re
from decimal import Decimal

from router.demo.simulators import market
from router.demo.simulators.base import BadParameter, Routes, Simulator, count, required
from router.demo.wire import DemoReply, Request


class AlphaVantage(Simulator):
    def routes(self) -> Routes:
        return {"GET /query": self._query}

    def has_key(self, request: Request) -> bool:
        return request.query.get("apikey") == self.key

    def error(self, status: int, message: str) -> DemoReply:
        return DemoReply({"Error Message": f"Invalid API call. {message}"})

    def bad_key(self, request: Request) -> DemoReply:
        return DemoReply({"Error Message": "the parameter apikey is invalid or missing."})

    def throttled(self) -> DemoReply:
        # The real message also gives the caller's key back.
        message = f"Your API key {self.key} has a rate limit of 25 requests per day. Premium plans lift it."
        return DemoReply({"Information": message})

    def not_in_plan(self) -> DemoReply:
        return DemoReply({"Information": "This is a premium endpoint. Subscribe to use it."})

    def _query(self, request: Request) -> DemoReply:
        functions = {
            "GLOBAL_QUOTE": self._quote,
            "NEWS_SENTIMENT": self._news,
            "BALANCE_SHEET": self._balance_sheet,
            "SYMBOL_SEARCH": self._search,
            "CURRENCY_EXCHANGE_RATE": self._rate,
        }
        if (function := functions.get(required(request, "function"))) is None:
            raise BadParameter("function")
        return function(request)

    def _quote(self, request: Request) -> DemoReply:
        company = market.company(required(request, "symbol"))
        if company is None:
            return DemoReply({"Global Quote": {}})
        quote = {
            "01. symbol": company.ticker,
            "02. open": f"{company.previous_close:.4f}",
            "03. high": f"{company.high:.4f}",
            "04. low": f"{company.low:.4f}",
            "05. price": f"{company.price:.4f}",
            "06. volume": str(market.VOLUME),
            "07. latest trading day": self.now.date().isoformat(),
            "08. previous close": f"{company.previous_close:.4f}",
            "09. change": f"{company.change:.4f}",
            "10. change percent": f"{company.change_percent}%",
        }
        return DemoReply({"Global Quote": quote})

    def _news(self, request: Request) -> DemoReply:
        if not re.fullmatch(r"[\w:,-]*", request.query.get("tickers", "")):
            return DemoReply({"Information": "Invalid inputs. Please refer to the API documentation and try again."})
        feed = [
            {
                "title": story.title,
                "url": story.url,
                "time_published": story.published_at.strftime("%Y%m%dT%H%M%S"),
                "overall_sentiment_score": Decimal("0.05"),
                "overall_sentiment_label": "Neutral",
                "ticker_sentiment": [
                    {
                        "ticker": ticker,
                        "relevance_score": "0.500000",
                        "ticker_sentiment_score": f"{score:.6f}",
                        "ticker_sentiment_label": _label(score),
                    }
                    for ticker, score in story.scores.items()
                ],
            }
            for story in market.stories(request.query.get("tickers"), self.now)[: count(request, "limit", 50)]
        ]
        return DemoReply({"items": str(len(feed)), "feed": feed})

    def _balance_sheet(self, request: Request) -> DemoReply:
        company = market.company(required(request, "symbol"))
        if company is None:
            return DemoReply({})
        report = {
            "fiscalDateEnding": market.year_end(self.now),
            "reportedCurrency": company.currency,
            "totalAssets": str(company.assets),
            "totalLiabilities": str(company.liabilities),
            "totalShareholderEquity": str(company.equity) if company.currency == "USD" else "None",
        }
        return DemoReply({"symbol": company.ticker, "annualReports": [report]})

    def _search(self, request: Request) -> DemoReply:
        matches = [
            {
                "1. symbol": company.ticker,
                "2. name": company.name,
                "3. type": "Equity",
                "4. region": "United States" if company.currency == "USD" else company.exchange,
                "8. currency": company.currency,
                "9. matchScore": "0.8000",
            }
            for company in market.search(required(request, "keywords"))
        ]
        return DemoReply({"bestMatches": matches})

    def _rate(self, request: Request) -> DemoReply:
        base, quote = required(request, "from_currency"), required(request, "to_currency")
        if (rate := market.rate(base, quote)) is None:
            raise BadParameter("from_currency or to_currency")
        answer = {
            "1. From_Currency Code": base,
            "3. To_Currency Code": quote,
            "5. Exchange Rate": f"{rate:.8f}",
            "6. Last Refreshed": self.now.strftime("%Y-%m-%d %H:%M:%S"),
            "7. Time Zone": "UTC",
        }
        return DemoReply({"Realtime Currency Exchange Rate": answer})


def _label(score: Decimal) -> str:
    if abs(score) < Decimal("0.15"):
        return "Neutral"
    return ("Somewhat-" if abs(score) < Decimal("0.35") else "") + ("Bullish" if score > 0 else "Bearish")
