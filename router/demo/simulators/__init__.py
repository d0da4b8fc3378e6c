"""One simulator for each folder of `specs/`: the provider's shapes and failure habits, with invented data."""

from router.demo.simulators.alphavantage import AlphaVantage
from router.demo.simulators.base import Simulator
from router.demo.simulators.benzinga import Benzinga
from router.demo.simulators.bloomberg import Bloomberg
from router.demo.simulators.corebank import CoreBank
from router.demo.simulators.finnhub import Finnhub
from router.demo.simulators.fmp import Fmp, FmpV3
from router.demo.simulators.marketaux import Marketaux
from router.demo.simulators.newsapi import NewsApi
from router.demo.simulators.tickertick import TickerTick

__all__ = ["SIMULATORS", "Simulator"]

SIMULATORS: dict[str, type[Simulator]] = {
    "alphavantage": AlphaVantage,
    "benzinga": Benzinga,
    "bloomberg": Bloomberg,
    "corebank": CoreBank,
    "finnhub": Finnhub,
    "fmp": Fmp,
    "fmp-v3": FmpV3,
    "marketaux": Marketaux,
    "newsapi": NewsApi,
    "tickertick": TickerTick,
}
