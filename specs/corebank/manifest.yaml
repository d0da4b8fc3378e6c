# An invented API for policies and plans to work on. Every figure is a placeholder.
name: corebank
spec: openapi.yaml
domain: Accounts
owner: core-banking
credential: env:COREBANK_KEY
credential_owner: core-banking
license: none
rate_limits: [6000/minute]
cost_per_request: 0 USD
typical_latency_ms: 40
data_classification: confidential
data_retention: 7 years
personal: {"**.iban": Iban, "**.creditorIban": Iban}

operations:
  searchCustomers:
    domain: Customers
    provides:
      CustomerSearch:
        arguments: {name: "{customer_name}"}
        each: customers
        result: {customer_id: customerId, name: name, segment: segment}
  getCustomer:
    domain: Customers
    delivers: [CustomerProfile]
    supports: [CustomerId]
    facts:
      customer: {string: customerId}
  listCustomerAccounts:
    facts:
      customer: {string: customerId}
    provides:
      CustomerAccounts:
        arguments: {customerId: "{customer_id}"}
        each: accounts
        result: {account_id: accountId, type: type, iban: iban, currency: currency}
  listHoldings:
    domain: Wealth
    facts:
      customer: {string: customerId}
    provides:
      Holdings:
        arguments: {customerId: "{customer_id}"}
        each: holdings
        result: {ticker: ticker, quantity: quantity, average_cost: averageCost, currency: currency}
  listAllAccounts:
    data_classification: restricted
    delivers: [Account]
  getBalance:
    facts:
      account: {string: accountId}
    provides:
      AccountBalance:
        arguments: {accountId: "{account_id}"}
        result: {balance: balance, currency: currency, as_of: asOf}
  listTransactions:
    facts:
      account: {string: accountId}
    provides:
      Transactions:
        arguments: {accountId: "{account_id}", since: "{since}"}
        each: transactions
        result:
          transaction_id: transactionId
          amount: amount
          currency: currency
          booked_on: bookedOn
          description: description
  createPayment:
    domain: Payments
    delivers: [Payment]
    supports: [CustomerId, AccountId, Iban, Amount, Currency]
    idempotency_header: Idempotency-Key
    facts:
      customer: {string: body.customerId}
      account: {string: body.accountId}
      amount: {money: body.amount, currency: body.currency}
  getPayment:
    domain: Payments
    delivers: [PaymentStatus]
    supports: [PaymentId]
