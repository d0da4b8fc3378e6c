"""An invented core-banking system. Payments move money, once for each idempotency key."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from router.demo.simulators.base import BadParameter, Routes, Simulator, count, required
from router.demo.wire import DemoReply, Request

# Two customers share a surname, so that a search can be ambiguous.
_CUSTOMERS = {
    "c42": {"customerId": "c42", "name": "Maria Okafor", "segment": "private"},
    "c43": {"customerId": "c43", "name": "Daniel Okafor", "segment": "retail"},
    "c77": {"customerId": "c77", "name": "Lena Fischer", "segment": "business"},
}
_HOLDINGS = {
    "c42": (("AAPL", "120", "151.30"), ("MSFT", "40", "298.75"), ("NVDA", "15.5", "88.10")),
    "c77": (("IBM", "300", "139.95"),),
}
_ACCOUNTS = (
    ("a1001", "c42", "current", "GB00DEMO00000000001001", "GBP", "10000.00"),
    ("a1002", "c42", "savings", "GB00DEMO00000000001002", "USD", "250000.00"),
    ("a1003", "c43", "current", "GB00DEMO00000000001003", "GBP", "800.00"),
    ("a2001", "c77", "current", "GB00DEMO00000000002001", "EUR", "48000.00"),
)
_CODES = {400: "bad_request", 401: "unauthorized", 403: "forbidden", 404: "not_found", 429: "rate_limited"}
_ORDER_FIELDS = ("customerId", "accountId", "creditorIban", "amount", "currency")


@dataclass
class _Account:
    id: str
    customer: str
    type: str
    iban: str
    currency: str
    balance: Decimal = Decimal(0)
    transactions: list[dict[str, str]] = field(default_factory=list)

    def book(self, amount: Decimal, day: date, description: str) -> None:
        self.balance += amount
        entry = {
            "transactionId": f"{self.id}-t{len(self.transactions) + 1}",
            "amount": f"{amount:.2f}",
            "currency": self.currency,
            "bookedOn": day.isoformat(),
            "description": description,
        }
        self.transactions.insert(0, entry)

    def to_dict(self) -> dict[str, str]:
        return {
            "accountId": self.id,
            "customerId": self.customer,
            "type": self.type,
            "iban": self.iban,
            "currency": self.currency,
        }


class CoreBank(Simulator):
    def __init__(self, name: str, now: datetime) -> None:
        super().__init__(name, now)
        self._accounts: dict[str, _Account] = {}
        self._payments: dict[str, dict[str, str]] = {}
        self._orders: dict[str, tuple[dict[str, str], DemoReply]] = {}
        for account_id, customer, kind, iban, currency, deposit in _ACCOUNTS:
            account = self._accounts[account_id] = _Account(account_id, customer, kind, iban, currency)
            account.book(Decimal(deposit), now.date() - timedelta(days=30), "Opening deposit")
            account.book(Decimal("-42.10"), now.date() - timedelta(days=2), "Card purchase")

    def routes(self) -> Routes:
        return {
            "GET /v1/customers": self._search,
            "GET /v1/customers/*": self._one(_CUSTOMERS, self._customer),
            "GET /v1/customers/*/accounts": self._one(_CUSTOMERS, self._customer_accounts),
            "GET /v1/customers/*/holdings": self._one(_CUSTOMERS, self._holdings),
            "GET /v1/accounts": self._all_accounts,
            "GET /v1/accounts/*/balance": self._one(self._accounts, self._balance),
            "GET /v1/accounts/*/transactions": self._one(self._accounts, self._transactions),
            "POST /v1/payments": self._create_payment,
            "GET /v1/payments/*": self._one(self._payments, self._payment),
        }

    def has_key(self, request: Request) -> bool:
        return request.headers.get("authorization") == f"Bearer {self.key}"

    def error(self, status: int, message: str) -> DemoReply:
        return _problem(status, _CODES[status], message)

    def throttled(self) -> DemoReply:
        return DemoReply(super().throttled().body, 429, {"Retry-After": "1"})

    def _one(self, known: dict[str, Any], show: Callable[[Request, str], DemoReply]) -> Callable[..., DemoReply]:
        """`show` for an id that is known, and 404 for any other."""
        return lambda request, key: show(request, key) if key in known else self.error(404, "No such record.")

    def _search(self, request: Request) -> DemoReply:
        name = required(request, "name").casefold()
        return DemoReply({"customers": [record for record in _CUSTOMERS.values() if name in record["name"].casefold()]})

    def _customer(self, request: Request, customer: str) -> DemoReply:
        return DemoReply(_CUSTOMERS[customer])

    def _customer_accounts(self, request: Request, customer: str) -> DemoReply:
        return DemoReply(
            {"accounts": [record.to_dict() for record in self._accounts.values() if record.customer == customer]}
        )

    def _holdings(self, request: Request, customer: str) -> DemoReply:
        holdings = [
            {"ticker": ticker, "quantity": quantity, "averageCost": cost, "currency": "USD"}
            for ticker, quantity, cost in _HOLDINGS.get(customer, ())
        ]
        return DemoReply({"holdings": holdings})

    def _all_accounts(self, request: Request) -> DemoReply:
        accounts = [account.to_dict() for account in self._accounts.values()]
        start = count(request, "cursor", 0)
        end = start + count(request, "limit", 100)
        return DemoReply({"accounts": accounts[start:end], "nextCursor": str(end) if end < len(accounts) else None})

    def _balance(self, request: Request, account_id: str) -> DemoReply:
        account = self._accounts[account_id]
        balance = f"{account.balance:.2f}"
        return DemoReply({"accountId": account_id, "balance": balance, "currency": account.currency, "asOf": self.now})

    def _transactions(self, request: Request, account_id: str) -> DemoReply:
        since = request.query.get("since", "")
        booked = self._accounts[account_id].transactions
        return DemoReply({"transactions": [entry for entry in booked if entry["bookedOn"] >= since]})

    def _payment(self, request: Request, payment_id: str) -> DemoReply:
        return DemoReply(self._payments[payment_id])

    def _create_payment(self, request: Request) -> DemoReply:
        if not (key := request.headers.get("idempotency-key")):
            raise BadParameter("Idempotency-Key")
        order = _order(request)
        if key not in self._orders:
            self._orders[key] = order, self._pay(order)
        first_order, reply = self._orders[key]
        return reply if order == first_order else _problem(409, "key_reused", "That key is another order's.")

    def _pay(self, order: dict[str, str]) -> DemoReply:
        account, amount = self._accounts.get(order["accountId"]), Decimal(order["amount"])
        if account is None or account.customer != order["customerId"]:
            return _problem(422, "unknown_account", "The customer has no such account.")
        creditor = next((record for record in self._accounts.values() if record.iban == order["creditorIban"]), None)
        if any(record.currency != order["currency"] for record in (account, creditor) if record):
            return _problem(422, "wrong_currency", "An account is held in another currency.")
        if amount > account.balance:
            return _problem(422, "insufficient_funds", "The balance does not cover the payment.")
        payment_id = f"p{len(self._payments) + 1}"
        description = order.get("reference") or f"Payment {payment_id}"
        account.book(-amount, self.now.date(), description)
        if creditor:
            creditor.book(amount, self.now.date(), description)
        self._payments[payment_id] = {**order, "paymentId": payment_id, "status": "settled"}
        return DemoReply(self._payments[payment_id], 201)


def _order(request: Request) -> dict[str, str]:
    order = request.json()
    if not isinstance(order, dict):
        raise BadParameter("body")
    for name in (*_ORDER_FIELDS, *order):
        if not isinstance(order.get(name), str):
            raise BadParameter(name)
    if not re.fullmatch(r"[0-9]{1,13}(\.[0-9]{1,2})?", order["amount"]) or not Decimal(order["amount"]):
        raise BadParameter("amount")
    return order


def _problem(status: int, code: str, message: str) -> DemoReply:
    return DemoReply({"code": code, "message": message}, status)
