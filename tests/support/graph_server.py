"""A bank's GraphQL server: graphql-core's executor behind a loopback provider."""

import json

from graphql import GraphQLError, build_schema, graphql_sync

from tests.support.provider import reply

SCHEMA = """
scalar Decimal
interface Node { id: ID! }
enum Status { OPEN CLOSED }
type Money { amount: Decimal! currency: String! }
type Product { name: String! }
type Customer implements Node { id: ID! name: String! email: String accounts(first: Int, after: String): Accounts! }
type Account implements Node {
  id: ID! status: Status! balance: Money owner: Customer! product: Product!
  statement(month: String!, rate: Float): String
}
type PageInfo { hasNextPage: Boolean! endCursor: String }
type AccountEdge { cursor: String! node: Account! }
type Accounts { nodes: [Account!]! edges: [AccountEdge!]! pageInfo: PageInfo! totalCount: Int! }
input MoneyInput { amount: Decimal! currency: String! }
input PaymentInput { payee: String! amount: MoneyInput! reference: String }
type Payment { id: ID! payer: Customer amount: Money! }
type PaymentPayload { payment: Payment payerName: String query: Query }
type AdminMutations { closeAll: Boolean }
type Query {
  "Look up a customer."
  customer(id: ID!): Customer
  "List the accounts and their balances."
  accounts(first: Int, after: String, last: Int, status: Status): Accounts!
  node(id: ID!): Node
  rate(pair: String!): Float
}
type Mutation {
  "Send a payment to a payee."
  createPayment(input: PaymentInput!): PaymentPayload
  getStatementByPost(body: String): Boolean
  admin: AdminMutations
}
"""


def failing(code, message="It failed."):
    def resolve(*_, **__):
        raise GraphQLError(message, extensions={"code": code, "stacktrace": ["db.py"]})

    return resolve


class GraphServer:
    """Serves `schema`, resolved from `root`. A test may change either."""

    def __init__(self, provider):
        self.provider = provider.answers(self._answer)
        self.url = f"{provider.origin}/graphql"
        self.schema = SCHEMA
        self.customer = {"__typename": "Customer", "id": "c1", "name": "Ada Quill", "email": "ada@example.org"}
        self.customer["accounts"] = self._page
        money, product = {"amount": "10.10", "currency": "GBP"}, {"name": "Saver"}
        account = {"status": "OPEN", "balance": money, "owner": self.customer, "product": product, "statement": "ok"}
        self.accounts = [account | {"id": f"a{number}"} for number in range(5)]
        self.payment = {"id": "p1", "payer": self.customer, "amount": money}
        self.root = {
            "customer": self.customer,
            "node": self.customer,
            "accounts": self._page,
            "rate": 1.1,
            "createPayment": {"payment": self.payment, "payerName": "Ada Quill"},
            "getStatementByPost": True,
        }

    @property
    def last(self):
        return self.provider.requests[-1].json

    def _page(self, _info, first=None, after=None, **_):
        start = int(after or 0)
        items = self.accounts[start : (end := start + (first or 5))]
        edges = [{"cursor": str(at), "node": item} for at, item in enumerate(items, start + 1)]
        info = {"hasNextPage": end < len(self.accounts), "endCursor": str(end)}
        return {"nodes": items, "edges": edges, "pageInfo": info, "totalCount": len(self.accounts)}

    def _answer(self, handler):
        if handler.received.method == "GET":
            return reply({"errors": [{"message": "Must provide a query."}]}, 400)(handler)
        asked = json.loads(handler.received.body)
        schema = build_schema(self.schema, assume_valid=True)
        done = graphql_sync(schema, asked["query"], self.root, variable_values=asked.get("variables"))
        return reply(json.dumps(done.formatted))(handler)
