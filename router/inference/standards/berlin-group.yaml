# NextGenPSD2, version 1.3, and its extension for consents to confirm funds. Amounts carry their own sign.
name: Berlin Group
bind:
  X-Request-ID: "{uuid}"

operations:
  # Accounts

  - match: POST /consents
    fields: [body.access, body.recurringIndicator, consentId]
    delivers: AccountAccessConsent

  - match: GET /accounts
    fields: ["accounts[].resourceId", "accounts[].currency"]
    provides:
      AccountList:
        each: accounts
        result:
          account_id: resourceId
          name: [name, displayName]
          # An account in several currencies has the code XXX.
          currency: currency != 'XXX' && currency || `null`
          iban: iban
          type: cashAccountType

  - match: GET /accounts/{account-id}/balances
    fields: ["balances[].balanceType", "balances[].balanceAmount.amount"]
    codes:
      balances[].balanceType: [interimBooked, closingBooked, expected]
    provides:
      AccountBalance:
        arguments: {account-id: "{account_id}"}
        # An available balance is never taken, since it may include an overdraft.
        record:
          - >-
            balances[?!creditLimitIncluded] | ([?balanceType == 'interimBooked']
            || [?balanceType == 'closingBooked'] || [?balanceType == 'expected'])[0]
          - >-
            balances | ([?balanceType == 'interimBooked']
            || [?balanceType == 'closingBooked'] || [?balanceType == 'expected'])[0]
        result:
          balance: balanceAmount.amount
          currency: balanceAmount.currency
          as_of: lastChangeDateTime

  - match: GET /accounts/{account-id}/transactions
    fields: ["transactions.booked[].transactionAmount.amount"]
    pagination: {style: link, items: transactions.booked, next: transactions._links.next.href}
    provides:
      Transactions:
        arguments:
          account-id: "{account_id}"
          bookingStatus: booked
          # The start is mandatory, and to go further back than 90 days the customer must authenticate again.
          dateFrom: "{since or today-89d}"
          dateTo: "{until}"
        each: transactions.booked
        result:
          transaction_id: [transactionId, entryReference]
          amount: transactionAmount.amount
          currency: transactionAmount.currency
          booked_on: bookingDate
          description:
            - remittanceInformationUnstructured
            - remittanceInformationUnstructuredArray[0]
            - additionalInformation
          counterparty:
            - to_number(transactionAmount.amount) < `0` && creditorName || `null`
            - to_number(transactionAmount.amount) > `0` && debtorName || `null`
          status: "'booked'"
      StandingOrderList:
        arguments: {account-id: "{account_id}", bookingStatus: information}
        each: transactions.information
        result:
          standing_order_id: transactionId
          payee: creditorName
          amount: to_number(transactionAmount.amount) && abs(to_number(transactionAmount.amount))
          currency: transactionAmount.currency
          frequency: additionalInformationStructured.standingOrderDetails.frequency
          reference: remittanceInformationUnstructured

  - match: GET /card-accounts
    fields: ["cardAccounts[].resourceId", "cardAccounts[].maskedPan"]
    provides:
      CardList:
        each: cardAccounts
        result:
          card_id: resourceId
          name: [name, displayName, product]
          card_number: maskedPan
          holder: ownerName
          currency: currency
          status: status

  - match: GET /card-accounts/{account-id}/transactions
    fields: ["cardTransactions.booked[].transactionAmount.amount"]
    pagination: {style: link, items: cardTransactions.booked, next: cardTransactions._links.next.href}

  # Checks of funds

  - match: POST /consents/confirmation-of-funds
    fields: [body.account, consentId, consentStatus]
    delivers: FundsConfirmationConsent

  - match: POST /funds-confirmations
    fields: [body.instructedAmount, fundsAvailable]
    effect: read
    delivers: FundsConfirmation

  # Payments. Banks often spell out the service, or both the service and the product, in the path.

  # Where one path serves single and bulk payments, every amount in the body counts, and a bulk payment has no payee.
  - match: POST /{payment-service}/{payment-product}
    fields: [body.instructedAmount.amount, "body.payments[].instructedAmount.amount", paymentId, transactionStatus]
    facts:
      amount: {money: body.instructedAmount.amount, currency: body.instructedAmount.currency, batch: body.payments}
      payee:
        string: "[body][?!payments] | [0].creditorAccount | iban || bban || pan || maskedPan || msisdn || other.identification"
        optional: true

  - match:
      - POST /{payment-service}/{payment-product}
      - POST /payments/{payment-product}
      - POST /payments/sepa-credit-transfers
    fields: &payment_fields [body.instructedAmount.amount, body.creditorAccount, paymentId, transactionStatus]
    delivers: Payment
    facts: &payment_facts
      amount: {money: body.instructedAmount.amount, currency: body.instructedAmount.currency}
      payee:
        string: body.creditorAccount | iban || bban || pan || maskedPan || msisdn || other.identification
    provides:
      DomesticPayment:
        arguments:
          payment-service: payments
          payment-product: sepa-credit-transfers
          body:
            instructedAmount: {amount: "{amount|text}", currency: "{currency|upper}"}
            debtorAccount: {iban: "{payer_account}"}
            creditorAccount: {iban: "{payee_account}"}
            creditorName: "{payee_name}"
            remittanceInformationUnstructured: "{reference}"
        result: {payment_id: paymentId, status: transactionStatus}

  - match:
      - POST /payments/instant-sepa-credit-transfers
      - POST /payments/target-2-payments
      - POST /payments/cross-border-credit-transfers
    fields: *payment_fields
    delivers: Payment
    facts: *payment_facts

  - match: ["POST /periodic-payments/{payment-product}", POST /periodic-payments/sepa-credit-transfers]
    fields: *payment_fields
    delivers: StandingOrder
    facts: *payment_facts

  - match: ["POST /bulk-payments/{payment-product}", POST /bulk-payments/sepa-credit-transfers]
    fields: ["body.payments[].instructedAmount.amount", paymentId, transactionStatus]
    delivers: BulkPayment
    facts:
      amount:
        money: body.payments[].instructedAmount.amount
        currency: body.payments[].instructedAmount.currency

  - match:
      - GET /{payment-service}/{payment-product}/{paymentId}/status
      - GET /payments/{payment-product}/{paymentId}/status
      - GET /payments/sepa-credit-transfers/{paymentId}/status
    fields: [transactionStatus]
    codes: {transactionStatus: [ACSC, RCVD]}
    distinctive: false
    provides:
      PaymentStatus:
        arguments: {payment-service: payments, payment-product: sepa-credit-transfers, paymentId: "{payment_id}"}
        result: {status: transactionStatus}
