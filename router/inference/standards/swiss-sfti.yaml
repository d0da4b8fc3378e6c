# The Common API of Swiss Fintech Innovations, for accounts and payments.
name: Swiss SFTI
bind:
  X-Correlation-ID: "{uuid}"
  User-Agent: kg-api-router

operations:
  # Accounts

  - match: GET /accounts
    fields: ["accounts[].id", "accounts[].account.identification", "accounts[].designation"]
    pagination: {style: cursor, items: accounts, argument: cursor, next_header: X-Next-Cursor}
    provides:
      AccountList:
        each: accounts
        result:
          account_id: id
          name: designation
          currency: currency
          iban: "[account][?type == 'IBAN'] | [0].identification"

  - match: GET /accounts/{accountId}/balance
    fields: [balanceType, balance.amount, date]
    codes: {balanceType: [ITBD, CLBD]}
    distinctive: false
    provides:
      AccountBalance:
        arguments: {accountId: "{account_id}"}
        result: {balance: balance.amount, currency: balance.currency}

  - match: GET /accounts/{accountId}/transactions
    fields: ["(transactions[].entries[] || entries)[].transactionType", "(transactions[].entries[] || entries)[].entryId"]
    codes:
      (transactions[].entries[] || entries)[].transactionType: DBIT
    pagination: {style: cursor, items: transactions, argument: cursor, next_header: X-Next-Cursor}
    provides:
      Transactions:
        # Unless it is asked for pending entries, the bank gives the booked ones.
        arguments: {accountId: "{account_id}", date_from: "{since}", date_to: "{until}"}
        each:
          - "transactions[].entries[] | [?entryStatus == 'booked']"
          - transactions[].entries[]
          - entries
        # An entry's own `transactions` are the parts of a batch, and are not booked one by one.
        result:
          transaction_id: entryId
          amount: signed(amount.amount, transactionType, 'DBIT', 'CRDT')
          currency: amount.currency
          booked_on: bookingDate
          description: additionalEntryInformation
          counterparty: "!(transactions[1]) && transactions[0].counterparty.name || `null`"
          status: "'booked'"

  # Payments

  - match: POST /single-payments
    delivers: Payment
    <<: &payment
      fields: [body.initiatingPartyId, body.instructedAmount.amount, body.debtorAccount]
      facts:
        amount: {money: body.instructedAmount.amount, currency: body.instructedAmount.currency}
        payee:
          string: (body.ibanDetails || body.qrDetails || body.isrDetails || body.otherDetails).creditorAccount.identification

  - {match: POST /standing-orders, delivers: StandingOrder, <<: *payment}

  - match: POST /payments
    fields: [body.initiatingPartyId, "body.transactions[].instructedAmount.amount"]
    delivers: BulkPayment
    facts:
      amount:
        money: body.transactions[].instructedAmount.amount
        currency: body.transactions[].instructedAmount.currency

  - match: ["GET /single-payments/{submissionId}/status", "GET /payments/{submissionId}/status"]
    fields: [statusCode]
    codes: {statusCode: [ACCP, RJCT]}
    distinctive: false
    provides:
      PaymentStatus:
        arguments: {submissionId: "{payment_id}"}
        result: {status: statusCode}
