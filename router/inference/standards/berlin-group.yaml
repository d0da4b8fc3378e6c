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

# Here a payment is created first and authorised afterwards, so the funds are checked before anything else.
workflows:
  - workflowId: payIfFunded
    summary: Make a SEPA transfer if funds are available, and wait until the customer authorises it
    description: >-
      Checks the funds, initiates the transfer and waits up to 30 minutes for the customer to authorise it at the bank.
      It fails without initiating anything if funds are short.
    inputs: &transfer
      type: object
      required: [amount, payer_account, payee_name, payee_account]
      properties:
        amount: {type: string, pattern: '^\d{1,14}(\.\d{1,3})?$', description: "The amount, such as 10.00."}
        currency: {type: string, pattern: "^[A-Z]{3}$", default: EUR}
        payer_account: {type: string, description: The payer's IBAN.}
        payee_name: {type: string, minLength: 1, maxLength: 70}
        payee_account: {type: string, description: The payee's IBAN.}
        reference: {type: string, maxLength: 140, description: The reference that the payee sees.}
    steps:
      - stepId: checkFunds
        operationPath: "#/paths/~1funds-confirmations/post"
        requestBody:
          payload:
            account: {iban: $inputs.payer_account}
            instructedAmount: {amount: $inputs.amount, currency: $inputs.currency}
        successCriteria:
          - condition: $response.body#/fundsAvailable == true
      - &pay
        stepId: pay
        operationPath: "#/paths/~1{payment-service}~1{payment-product}/post"
        parameters:
          - &service {name: payment-service, in: path, value: payments}
          - &product {name: payment-product, in: path, value: sepa-credit-transfers}
        requestBody:
          payload:
            instructedAmount: {amount: $inputs.amount, currency: $inputs.currency}
            debtorAccount: {iban: $inputs.payer_account}
            creditorAccount: {iban: $inputs.payee_account}
            creditorName: $inputs.payee_name
            remittanceInformationUnstructured: $inputs.reference
        successCriteria:
          - condition: $response.body#/paymentId != null
        outputs:
          payment_id: $response.body#/paymentId
          links: $response.body#/_links
      - &await_payment
        stepId: awaitAuthorisation
        operationPath: "#/paths/~1{payment-service}~1{payment-product}~1{paymentId}~1status/get"
        parameters:
          - *service
          - *product
          - {name: paymentId, in: path, value: $steps.pay.outputs.payment_id}
        successCriteria:
          - {context: $response.body#/transactionStatus, type: regex, condition: ^AC(CC|CP|FC|SC|SP|TC|WC|WP)$}
        onFailure:
          - name: customerHasNotAnswered
            type: retry
            retryAfter: 10
            retryLimit: 180
            criteria:
              - {context: $response.body#/transactionStatus, type: regex, condition: ^(RCVD|PDNG|PATC)$}
        outputs:
          status: $response.body#/transactionStatus
    outputs: &paid
      payment_id: $steps.pay.outputs.payment_id
      status: $steps.awaitAuthorisation.outputs.status

  # The check of funds is a service of its own, to which not every client has access.
  - workflowId: pay
    summary: Make a SEPA transfer with no check of funds, and wait until the customer authorises it
    inputs: *transfer
    steps: [*pay, *await_payment]
    outputs: *paid

  - workflowId: authoriseAccountAccess
    summary: Ask for access to a customer's accounts, and wait until the customer authorises it
    inputs:
      type: object
      required: [access, valid_until]
      properties:
        access: {type: object, description: "The standard's `access` object, such as {allPsd2: allAccounts}."}
        valid_until: {type: string, format: date}
        recurring: {type: boolean, default: true}
        frequency_per_day: {type: integer, minimum: 1, default: 4}
    steps:
      - stepId: createConsent
        operationPath: "#/paths/~1consents/post"
        requestBody:
          payload:
            access: $inputs.access
            validUntil: $inputs.valid_until
            recurringIndicator: $inputs.recurring
            frequencyPerDay: $inputs.frequency_per_day
            combinedServiceIndicator: false
        successCriteria:
          - condition: $response.body#/consentId != null
        outputs:
          consent_id: $response.body#/consentId
          links: $response.body#/_links
      - stepId: awaitAuthorisation
        operationPath: "#/paths/~1consents~1{consentId}~1status/get"
        parameters:
          - {name: consentId, in: path, value: $steps.createConsent.outputs.consent_id}
        successCriteria:
          - condition: $response.body#/consentStatus == 'valid'
        onFailure:
          - name: customerHasNotAnswered
            type: retry
            retryAfter: 10
            retryLimit: 180
            criteria:
              - {context: $response.body#/consentStatus, type: regex, condition: ^(received|partiallyAuthorised)$}
    outputs:
      consent_id: $steps.createConsent.outputs.consent_id
