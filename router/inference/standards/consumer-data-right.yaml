# The banking APIs of Australia's Consumer Data Standards. Amounts carry their own sign, and no currency means AUD.
# The standard makes no payments.
name: Consumer Data Right
bind:
  x-v: "{operation.x-version}"
  x-fapi-interaction-id: "{uuid}"

# Each operation has its own version. Where a spec does not give it, an operation's `bind` asks for a range, and the
# bank answers in the highest version that it has.
operations:
  - match: GET /accounts
    fields: ["data.accounts[].accountId", "data.accounts[].displayName", "data.accounts[].maskedNumber"]
    bind: {x-v: "3", x-min-v: "1"}
    pagination: {style: link, items: data.accounts, next: links.next}
    provides:
      AccountList:
        each: data.accounts
        result: {account_id: accountId, name: displayName, type: productCategory}

  - match: GET /accounts/{accountId}/balance
    fields: [data.accountId, data.currentBalance, data.availableBalance]
    bind: {x-v: "1", x-min-v: "1"}
    provides:
      AccountBalance:
        arguments: {accountId: "{account_id}"}
        result:
          balance: data.currentBalance
          currency: [data.currency, "'AUD'"]

  - match: GET /accounts/{accountId}/transactions
    fields: ["data.transactions[].amount", "data.transactions[].isDetailAvailable"]
    codes:
      data.transactions[].status: POSTED
    bind: {x-v: "2", x-min-v: "1"}
    pagination: {style: link, items: data.transactions, next: links.next}
    provides:
      Transactions:
        arguments:
          accountId: "{account_id}"
          oldest-time: "{since}T00:00:00Z"
          newest-time: "{until}T23:59:59Z"
        each: "data.transactions[?status == 'POSTED']"
        result:
          transaction_id: transactionId
          amount: amount
          currency: [currency, "'AUD'"]
          booked_on: postingDateTime
          description: description
          counterparty: [merchantName, billerName]
          status: "'booked'"

  - match: GET /accounts/{accountId}/direct-debits
    fields: ["data.directDebitAuthorisations[].authorisedEntity"]
    bind: {x-v: "1", x-min-v: "1"}
    pagination: {style: link, items: data.directDebitAuthorisations, next: links.next}
    provides:
      DirectDebitList:
        arguments: {accountId: "{account_id}"}
        each: data.directDebitAuthorisations
        result:
          payee: authorisedEntity.description
          last_amount: to_number(lastDebitAmount) && abs(to_number(lastDebitAmount))
          currency: "'AUD'"
          last_collected_on: lastDebitDateTime

  - match: GET /accounts/{accountId}/payments/scheduled
    fields: ["data.scheduledPayments[].paymentSet", "data.scheduledPayments[].recurrence.recurrenceUType"]
    bind: {x-v: "2", x-min-v: "1"}
    pagination: {style: link, items: data.scheduledPayments, next: links.next}
    provides:
      StandingOrderList:
        arguments: {accountId: "{account_id}"}
        each: "data.scheduledPayments[?recurrence.recurrenceUType != 'onceOff']"
        # One order may pay several payees, and then it has no one payee or amount.
        result:
          standing_order_id: scheduledPaymentId
          payee:
            - length(paymentSet) == `1` && paymentSet[0].to.nickname || `null`
            - length(paymentSet) == `1` && paymentSet[0].to.domestic.account.accountName || `null`
            - length(paymentSet) == `1` && paymentSet[0].to.biller.billerName || `null`
          amount: length(paymentSet) == `1` && paymentSet[0].amount || `null`
          currency: ["paymentSet[0].currency", "'AUD'"]
          frequency: ["recurrence.intervalSchedule.intervals[0].interval", recurrence.lastWeekDay.interval]
          next_payment_on: recurrence.nextPaymentDate
          reference: [payeeReference, payerReference]
          status: status

  - match: GET /payees
    fields: ["data.payees[].payeeId", "data.payees[].nickname", "data.payees[].type"]
    codes:
      data.payees[].type: [DOMESTIC, BILLER]
    bind: {x-v: "2", x-min-v: "1"}
    pagination: {style: link, items: data.payees, next: links.next}
    provides:
      PayeeList:
        each: data.payees
        result: {payee_id: payeeId, name: nickname}

  # These are POSTs only so that the list of accounts can travel in a body.

  - match: POST /accounts/balances
    fields: [body.data.accountIds, "data.balances[].currentBalance"]
    effect: read
    pagination: {style: page, items: data.balances, argument: page, total_pages: meta.totalPages}

  - match: POST /accounts/direct-debits
    fields: [body.data.accountIds, "data.directDebitAuthorisations[]"]
    effect: read
    pagination: {style: page, items: data.directDebitAuthorisations, argument: page, total_pages: meta.totalPages}

  - match: POST /payments/scheduled
    fields: [body.data.accountIds, "data.scheduledPayments[]"]
    effect: read
    pagination: {style: page, items: data.scheduledPayments, argument: page, total_pages: meta.totalPages}
