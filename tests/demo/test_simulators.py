"""What other tests rely on when they use the simulated providers."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pytest
import yaml
from openapi_spec_validator import validate

from router import RouterError
from router.demo import SimulatedProviders
from router.runtime.resources import shipped

ORDER = {
    "customerId": "c42",
    "accountId": "a1001",
    "creditorIban": "GB00DEMO00000000001003",
    "amount": "25.00",
    "currency": "GBP",
}


@pytest.fixture
def bank(providers):
    headers = {"Authorization": f"Bearer {providers.key('corebank')}"}
    with httpx.Client(base_url=f"{providers.origin('corebank')}/v1", headers=headers, trust_env=False) as client:
        yield client


def pay(bank, key, **changes):
    return bank.post("/payments", json=ORDER | changes, headers={"Idempotency-Key": key})


def balance(bank, account):
    return bank.get(f"/accounts/{account}/balance").json()["balance"]


@pytest.mark.parametrize("file", sorted(shipped("specs").glob("*/openapi.yaml")), ids=lambda file: file.parent.name)
def test_a_shipped_spec_is_valid_openapi(file):
    validate(yaml.safe_load(file.read_bytes()))


def test_written_sources_name_only_loopback_and_demo_keys(providers, sources):
    for name in providers.names:
        manifest = yaml.safe_load((sources / name / "manifest.yaml").read_text())

        assert manifest["origin"].startswith("http://127.0.0.1:")
        assert manifest.get("credential", "none").startswith(("file:", "none"))
        assert not [config for config in manifest["operations"].values() if config.keys() & {"server", "origin"}]


def test_a_request_is_recorded_and_its_reply_labelled(providers, bank):
    reply = bank.get("/customers", params={"name": "Maria O"})

    [request] = providers.requests("corebank")
    assert (request.method, request.path, request.query) == ("GET", "/v1/customers", {"name": "Maria O"})
    assert request.headers["authorization"].startswith("Bearer ")
    assert reply.headers["X-Simulated"] == "true"


def test_throttling_lasts_as_long_as_asked(providers, bank):
    def statuses():
        return [bank.get("/accounts").status_code for _ in range(3)]

    providers.throttle("corebank", times=2)
    assert statuses() == [429, 429, 200]
    providers.throttle("corebank")
    assert statuses() == [429, 429, 429]
    providers.throttle("corebank", times=0)
    assert statuses() == [200, 200, 200]


def test_a_misspelt_provider_is_named(providers):
    with pytest.raises(RouterError, match="Did you mean 'finnhub'"):
        providers.throttle("finhub")


def test_closing_ends_connections_that_are_kept_alive():
    with httpx.Client(trust_env=False) as client:
        with SimulatedProviders() as providers:
            url = f"{providers.origin('tickertick')}/feed"
            assert client.get(url).status_code == 200

        with pytest.raises(httpx.TransportError):
            client.get(url)


def test_a_payment_repeated_with_its_key_moves_money_once(bank):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: pay(bank, "k1"), range(8)))

    assert {(reply.status_code, reply.json()["paymentId"]) for reply in replies} == {(201, "p1")}
    assert (balance(bank, "a1001"), balance(bank, "a1003")) == ("9932.90", "782.90")
    assert pay(bank, "k1", amount="26.00").status_code == 409


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"amount": "9957.91"}, "insufficient_funds"),
        ({"customerId": "c43"}, "unknown_account"),
        ({"currency": "EUR"}, "wrong_currency"),
        ({"amount": "-5.00"}, "bad_request"),
        ({"amount": 5}, "bad_request"),
    ],
)
def test_a_refused_payment_moves_nothing(bank, changes, code):
    assert pay(bank, "k1", **changes).json()["code"] == code
    assert balance(bank, "a1001") == "9957.90"


def test_the_router_supplies_a_payments_idempotency_key(tools_for, providers):
    tools = tools_for("corebank")

    payment = tools.call_api("corebank/createPayment", {"body": ORDER}).data

    [request] = providers.requests("corebank")
    assert request.headers["idempotency-key"]
    assert request.json() == ORDER
    assert tools.call_api("corebank/getPayment", {"paymentId": payment["paymentId"]}).data == payment
    assert tools.call_api("AccountBalance", {"account_id": "a1001"}).data["balance"] == Decimal("9932.90")
