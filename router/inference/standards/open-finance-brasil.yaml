# Accounts, credit cards, consents and Pix payments. Where two spellings are given, the second is version 1's.
name: Open Finance Brasil
bind:
  x-fapi-interaction-id: "{uuid}"

operations:
  # Accounts

  - match: POST /consents
    fields: [body.data.loggedUser, body.data.permissions, data.consentId]
    delivers: AccountAccessConsent

  - match: GET /accounts
    fields: ["data[].accountId", "data[].compeCode"]
    pagination: &pages {style: link, items: data, next: links.next}
    provides:
      AccountList:
        each: data
        result: {account_id: accountId, type: type}

  - match: GET /accounts/{accountId}/balances
    fields: [data.availableAmount, data.blockedAmount, data.automaticallyInvestedAmount]
    provides:
      AccountBalance:
        arguments: {accountId: "{account_id}"}
        # Blocked money is still in the account, as it is in the other standards' booked balances.
        result:
          balance:
            - add(data.availableAmount.amount, data.blockedAmount.amount)
            - data.availableAmountCurrency && add(data.availableAmount, data.blockedAmount)
          currency: [data.availableAmount.currency, data.availableAmountCurrency]
          as_of: data.updateDateTime

  - match: GET /accounts/{accountId}/transactions
    fields: ["data[].completedAuthorisedPaymentType", "data[].creditDebitType"]
    codes:
      data[].completedAuthorisedPaymentType: TRANSACAO_EFETIVADA
      data[].creditDebitType: DEBITO
    pagination: *pages
    provides:
      Transactions:
        # The two dates must be sent together, and without them the bank gives only today's entries.
        arguments:
          accountId: "{account_id}"
          fromBookingDate: "{since or today-89d}"
          toBookingDate: "{until or today}"
        each: "data[?completedAuthorisedPaymentType == 'TRANSACAO_EFETIVADA']"
        result:
          transaction_id: transactionId
          amount:
            - signed(transactionAmount.amount, creditDebitType, 'DEBITO', 'CREDITO')
            - signed(amount, creditDebitType, 'DEBITO', 'CREDITO')
          currency: [transactionAmount.currency, transactionCurrency]
          booked_on: [transactionDate, transactionDateTime]
          description: transactionName
          status: "'booked'"

  - match: GET /accounts
    fields: ["data[].creditCardAccountId", "data[].creditCardNetwork"]
    pagination: *pages
    provides:
      CardList:
        each: data
        result: {card_id: creditCardAccountId, name: name}

  # Payments. Their bodies are signed tokens, which a mapping cannot make or read, so they provide no capability.

  - match: POST /consents
    fields: [body.data.loggedUser, body.data.creditor, body.data.payment.amount]
    delivers: PaymentConsent
    idempotency_header: x-idempotency-key

  - match: POST /pix/payments
    fields: ["body.data[].cnpjInitiator || body.data.cnpjInitiator"]
    delivers: InstantPayment
    idempotency_header: x-idempotency-key
    facts:
      amount:
        - {money: "body.data[].payment.amount", currency: "body.data[].payment.currency"}
        - {money: body.data.payment.amount, currency: body.data.payment.currency}
      # One consent names one payee, however many payments it covers.
      payee:
        - {string: "body.data[0].creditorAccount.[ispb, issuer, number]"}
        - {string: "body.data.creditorAccount.[ispb, issuer, number]"}

workflows:
  - workflowId: authoriseAccountAccess
    summary: Ask for access to a customer's accounts, and wait until the customer authorises it
    inputs:
      type: object
      required: [cpf, permissions]
      properties:
        cpf: {type: string, pattern: '^\d{11}$', description: The customer's CPF.}
        permissions: {type: array, minItems: 1, items: {type: string}, description: Such as ACCOUNTS_READ.}
        expires_at: {type: string, format: date-time}
    steps:
      - stepId: createConsent
        operationPath: "#/paths/~1consents/post"
        # A consent to pay has the same path.
        x-fields: [body.data.permissions]
        requestBody:
          payload:
            data:
              loggedUser: {document: {identification: $inputs.cpf, rel: CPF}}
              permissions: $inputs.permissions
              expirationDateTime: $inputs.expires_at
        successCriteria:
          - condition: $response.body#/data/consentId != null
        outputs:
          consent_id: $response.body#/data/consentId
      - stepId: awaitAuthorisation
        operationPath: "#/paths/~1consents~1{consentId}/get"
        parameters:
          - {name: consentId, in: path, value: $steps.createConsent.outputs.consent_id}
        successCriteria:
          - condition: $response.body#/data/status == 'AUTHORISED'
        onFailure:
          - name: customerHasNotAnswered
            type: retry
            retryAfter: 10
            retryLimit: 180
            criteria:
              - condition: $response.body#/data/status == 'AWAITING_AUTHORISATION'
    outputs:
      consent_id: $steps.createConsent.outputs.consent_id
