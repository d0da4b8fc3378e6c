"""The market that every simulated provider reports on. The companies are real; all else is invented."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal


@dataclass(frozen=True)
class Company:
    ticker: str
    name: str
    price: Decimal
    previous_close: Decimal
    assets: int
    liabilities: int
    currency: str = "USD"
    exchange: str = "NASDAQ"

    @property
    def change(self) -> Decimal:
        return self.price - self.previous_close

    @property
    def change_percent(self) -> Decimal:
        return round(100 * self.change / self.previous_close, 4)

    @property
    def high(self) -> Decimal:
        return max(self.price, self.previous_close) + 1

    @property
    def low(self) -> Decimal:
        return min(self.price, self.previous_close) - 1

    @property
    def equity(self) -> int:
        return self.assets - self.liabilities


@dataclass(frozen=True, kw_only=True)
class NewsStory:
    id: int
    title: str
    summary: str
    url: str
    published_at: datetime
    scores: dict[str, Decimal]
    """The tone towards each ticker that it mentions, from -1 to 1."""


_BN = 10**9
_LISTED = (
    Company("AAPL", "Apple Inc.", Decimal("227.52"), Decimal("225.10"), 360 * _BN, 290 * _BN),
    Company("MSFT", "Microsoft Corp.", Decimal("431.07"), Decimal("433.90"), 510 * _BN, 240 * _BN),
    Company("NVDA", "NVIDIA Corp.", Decimal("138.25"), Decimal("135.40"), 110 * _BN, 32 * _BN),
    Company("IBM", "IBM Corp.", Decimal("214.60"), Decimal("214.05"), 137 * _BN, 110 * _BN, "USD", "NYSE"),
    Company("SAP.DE", "SAP SE", Decimal("221.35"), Decimal("219.80"), 74 * _BN, 28 * _BN, "EUR", "XETRA"),
)

COMPANIES = {company.ticker: company for company in _LISTED}
VOLUME = 1_250_000
PUBLISHER = "Simulated Wire"
SITE = "news.example"
PER_DOLLAR = {"USD": Decimal(1), "EUR": Decimal("0.92"), "GBP": Decimal("0.80"), "JPY": Decimal(150)}

_TOPICS = (
    ("raises its outlook", Decimal("0.6")),
    ("faces a supplier delay", Decimal("-0.2")),
    ("names a finance chief", Decimal("0.2")),
)


def company(ticker: str) -> Company | None:
    return COMPANIES.get(ticker.upper())


def search(text: str) -> list[Company]:
    return [company for company in _LISTED if text.casefold() in f"{company.ticker} {company.name}".casefold()]


def rate(base: str, quote: str) -> Decimal | None:
    if base not in PER_DOLLAR or quote not in PER_DOLLAR:
        return None
    return round(PER_DOLLAR[quote] / PER_DOLLAR[base], 6)


def stories(tickers: str | None, now: datetime) -> list[NewsStory]:
    """Three for each ticker in a comma-separated list, or for every company; newest first.

    Each also speaks ill of a rival, so that a mapping which mixes up companies gives a wrong score.
    """
    wanted = tickers.upper().split(",") if tickers else COMPANIES
    return [
        NewsStory(
            id=1000 + 10 * place + age,
            title=f"[simulated] {subject.name} {topic}",
            summary=f"An invented story about {subject.ticker}.",
            url=f"https://{SITE}/{subject.ticker.lower()}/{age}",
            published_at=now - timedelta(hours=age),
            scores={subject.ticker: score, _LISTED[place - 1].ticker: Decimal("-0.9")},
        )
        for age, (topic, score) in enumerate(_TOPICS, start=1)
        for place, subject in enumerate(_LISTED)
        if subject.ticker in wanted
    ]


def year_end(now: datetime) -> str:
    """The date of the latest balance sheet."""
    return f"{now.year - 1}-12-31"
