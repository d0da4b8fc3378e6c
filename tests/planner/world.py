"""APIs for plans to run over."""

from tests.support.bank import operation, parameter
from tests.support.provider import reply


def read(name, *required, **more):
    return {f"/{name}": {"get": operation(name, *(parameter(one, required=True) for one in required), **more)}}


def write(name, *required):
    return {f"/{name}": {"post": operation(name, *(parameter(one, required=True) for one in required), body=True)}}


def needs(argument, *sources, value="id", **more):
    return {"needs": {argument: [{"source": source, "value": value, **more} for source in sources]}}


def terms(cost, latency_ms):
    return {"cost_per_request": f"{cost} USD", "typical_latency_ms": latency_ms}


def serve(provider, **routes):
    """By path: a body, a status, or a function of the query that gives either."""

    def answer(handler):
        given = routes.get(handler.received.path[1:], {"id": "x"})
        given = given(handler.received.query) if callable(given) else given
        (reply(status=given) if isinstance(given, int) else reply(given))(handler)

    return provider.answers(answer)


def sent(provider):
    return [request.path[1:] for request in provider.requests]


def names(plan):
    return [step.name for step in plan.steps]


def troubles(execution):
    return [(problem.step, problem.code) for problem in execution.problems]


def _provides(capability, given, *fields, many=True):
    mapping = {"arguments": {"q": f"{{{given}}}"}, "result": {name: name for name in fields}}
    return {"provides": {capability: mapping | ({"each": "@"} if many else {})}}


MARKET = {
    "symbols": _provides("SymbolSearch", "company_name", "ticker", "name"),
    "price": _provides("PriceTick", "ticker", "price", "as_of", many=False),
    "news": _provides("Headlines", "ticker", "title"),
    "customers": _provides("CustomerSearch", "customer_name", "customer_id", "name"),
    "holdings": _provides("Holdings", "customer_id", "ticker", "quantity"),
}


def add_market(bank, api="market", **more):
    paths = {path: item for name in MARKET for path, item in read(name, "q").items()}
    people = [{"customer_id": "c1", "name": "Ada Okafor"}, {"customer_id": "c2", "name": "Ben Okafor"}]
    return serve(
        bank.add(api, paths, operations=MARKET, **terms("0.01", 100) | more),
        symbols=[{"ticker": "AAPL", "name": "Apple"}],
        price=lambda query: 404 if query["q"] == "GONE" else {"price": "187.10", "as_of": 1930392000},
        news=[{"title": "Up"}],
        customers=lambda query: [one for one in people if query["q"] in one["name"]],
        holdings=lambda query: [
            {"ticker": ticker, "quantity": 10}
            for ticker in {"c1": ["AAPL", "MSFT", "AAPL", "IBM"], "c2": ["AAPL", "GONE"]}[query["q"]]
        ],
    )


ROUTES = read("cheap") | read("quick") | read("first") | read("goal", "id", "other")
ROUTE_TERMS = {
    "cheap": terms("0.01", 900),
    "quick": terms("0.05", 10),
    "first": terms("0", 5),
    "goal": terms("0.02", 20) | {"needs": needs("id", "cheap", "quick")["needs"] | needs("other", "first")["needs"]},
}
