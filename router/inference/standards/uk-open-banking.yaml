# The Read/Write APIs, versions 3 and 4. Version 4 replaced words such as `Booked` with ISO 20022 codes.
name: UK Open Banking
bind:
  x-fapi-interaction-id: "{uuid}"

operations:
  # Accounts

  - match: POST /account-access-consents
    fields: [body.Data.Permissions, Data.ConsentId]
    delivers: AccountAccessConsent

  - match: GET /accounts
    fields: ["Data.Account[].AccountId"]
    pagination: {style: link, items: Data.Account, next: Links.Next}
    provides:
      AccountList:
        each: Data.Account
        result:
          account_id: AccountId
          name: [Nickname, Description]
          currency: Currency
          iban: "Account[?SchemeName == 'UK.OBIE.IBAN'] | [0].Identification"
          account_number: "Account[?SchemeName == 'UK.OBIE.SortCodeAccountNumber'] | [0].Identification"
          type: [AccountTypeCode, AccountSubType]

  - match: GET /accounts/{AccountId}/balances
    fields: ["Data.Balance[].Type", "Data.Balance[].CreditDebitIndicator"]
    codes:
      Data.Balance[].Type: [ITBD, InterimBooked, CLBD, ClosingBooked, XPCD, Expected]
      Data.Balance[].CreditDebitIndicator: Debit
    provides:
      AccountBalance:
        arguments: {AccountId: "{account_id}"}
        # An available balance comes last, and only without an overdraft in it. The standard has a bank mark a credit
        # line that it counts as `Included`, so a spec without that field gets the second choice.
        record:
          - >-
            (Data.Balance[?Type == 'ITBD' || Type == 'InterimBooked']
            || Data.Balance[?Type == 'CLBD' || Type == 'ClosingBooked']
            || Data.Balance[?Type == 'XPCD' || Type == 'Expected']
            || Data.Balance[?(Type == 'ITAV' || Type == 'InterimAvailable') && !(CreditLine[?Included])])[0]
          - >-
            (Data.Balance[?Type == 'ITBD' || Type == 'InterimBooked']
            || Data.Balance[?Type == 'CLBD' || Type == 'ClosingBooked']
            || Data.Balance[?Type == 'XPCD' || Type == 'Expected'])[0]
        result:
          balance: &signed signed(Amount.Amount, CreditDebitIndicator, 'Debit', 'Credit')
          currency: Amount.Currency
          as_of: DateTime

  - match: GET /accounts/{AccountId}/transactions
    fields: ["Data.Transaction[].Amount.Amount", "Data.Transaction[].CreditDebitIndicator"]
    codes:
      Data.Transaction[].Status: [BOOK, Booked]
      Data.Transaction[].CreditDebitIndicator: Debit
    pagination: {style: link, items: Data.Transaction, next: Links.Next}
    provides:
      Transactions:
        arguments:
          AccountId: "{account_id}"
          fromBookingDateTime: "{since}T00:00:00Z"
          toBookingDateTime: "{until}T23:59:59Z"
        each: "Data.Transaction[?Status == 'BOOK' || Status == 'Booked']"
        result:
          transaction_id: [TransactionId, TransactionReference]
          amount: *signed
          currency: Amount.Currency
          booked_on: BookingDateTime
          description: TransactionInformation
          counterparty:
            - CreditDebitIndicator == 'Debit' && CreditorAccount.Name || `null`
            - CreditDebitIndicator == 'Credit' && DebtorAccount.Name || `null`
            - MerchantDetails.MerchantName
          status: "'booked'"

  - match: GET /accounts/{AccountId}/beneficiaries
    fields: &beneficiaries ["Data.Beneficiary[].CreditorAccount.Identification"]
    pagination: &beneficiary_pages {style: link, items: Data.Beneficiary, next: Links.Next}
    provides:
      PayeeList:
        arguments: {AccountId: "{account_id}"}
        each: Data.Beneficiary
        result: &payee
          payee_id: BeneficiaryId
          name: CreditorAccount.Name
          iban: "[CreditorAccount][?SchemeName == 'UK.OBIE.IBAN'] | [0].Identification"
          # Fourteen digits: the sort code, and then the account's number.
          account_number: "[CreditorAccount][?SchemeName == 'UK.OBIE.SortCodeAccountNumber'] | [0].Identification"
          bank_code: CreditorAgent.Identification
          reference: Reference

  - match: GET /beneficiaries
    fields: *beneficiaries
    pagination: *beneficiary_pages
    provides:
      PayeeList:
        each:
          - "Data.Beneficiary[?!input('account_id') || !AccountId || AccountId == input('account_id')]"
          - Data.Beneficiary
        result: *payee

  - match: GET /accounts/{AccountId}/standing-orders
    fields: ["Data.StandingOrder[].AccountId"]
    pagination: {style: link, items: Data.StandingOrder, next: Links.Next}
    provides:
      StandingOrderList:
        arguments: {AccountId: "{account_id}"}
        each: Data.StandingOrder
        result:
          standing_order_id: StandingOrderId
          payee: CreditorAccount.Name
          amount: NextPaymentAmount.Amount
          currency: NextPaymentAmount.Currency
          frequency: [MandateRelatedInformation.Frequency.Type, Frequency]
          next_payment_on: NextPaymentDateTime
          reference:
            - Reference
            - RemittanceInformation.Structured[0].CreditorReferenceInformation.Reference
            - RemittanceInformation.Unstructured[0]
          status: StandingOrderStatusCode

  - match: GET /accounts/{AccountId}/direct-debits
    fields: ["Data.DirectDebit[].AccountId", "Data.DirectDebit[].Name"]
    pagination: {style: link, items: Data.DirectDebit, next: Links.Next}
    provides:
      DirectDebitList:
        arguments: {AccountId: "{account_id}"}
        each: Data.DirectDebit
        result:
          direct_debit_id: [DirectDebitId, MandateIdentification, MandateRelatedInformation.MandateIdentification]
          payee: Name
          last_amount: PreviousPaymentAmount.Amount
          currency: PreviousPaymentAmount.Currency
          last_collected_on: PreviousPaymentDateTime
          status: DirectDebitStatusCode

  - match: GET /accounts/{AccountId}/statements
    fields: ["Data.Statement[].StartDateTime", "Data.Statement[].EndDateTime"]
    pagination: {style: link, items: Data.Statement, next: Links.Next}
    provides:
      StatementList:
        # The standard's date filters leave out a statement that only overlaps the period, so they are not sent.
        arguments: {AccountId: "{account_id}"}
        each: Data.Statement
        result:
          statement_id: StatementId
          period_start: StartDateTime
          period_end: EndDateTime
          opening_balance: >-
            (StatementAmount[?Type == 'UK.OBIE.StartingBalance']
            || StatementAmount[?Type == 'UK.OBIE.PreviousClosingBalance'])[0]
            | signed(Amount.Amount, CreditDebitIndicator, 'Debit', 'Credit')
          closing_balance: >-
            StatementAmount[?Type == 'UK.OBIE.ClosingBalance']
            | [0] | signed(Amount.Amount, CreditDebitIndicator, 'Debit', 'Credit')
          currency: StatementAmount[0].Amount.Currency

  # Consents to pay, and checks of funds

  - match:
      - POST /domestic-payment-consents
      - POST /domestic-scheduled-payment-consents
      - POST /domestic-standing-order-consents
      - POST /international-payment-consents
      - POST /international-scheduled-payment-consents
      - POST /international-standing-order-consents
      - POST /file-payment-consents
      - POST /domestic-vrp-consents
    fields: [body.Data.Initiation, Data.ConsentId]
    delivers: PaymentConsent
    <<: &keyed {idempotency_header: x-idempotency-key, idempotency_window: 24 hours}

  - match:
      - GET /domestic-payment-consents/{ConsentId}/funds-confirmation
      - GET /international-payment-consents/{ConsentId}/funds-confirmation
      - GET /international-scheduled-payment-consents/{ConsentId}/funds-confirmation
    fields: [Data.FundsAvailableResult.FundsAvailable]
    delivers: FundsConfirmation

  - match: POST /funds-confirmation-consents
    fields: [body.Data.DebtorAccount, Data.ConsentId]
    delivers: FundsConfirmationConsent

  # The answer is yes or no, and no money is set aside.
  - match: [POST /funds-confirmations, "POST /domestic-vrp-consents/{ConsentId}/funds-confirmation"]
    fields: [body.Data.InstructedAmount, Data.FundsAvailable || Data.FundsAvailableResult]
    effect: read
    delivers: FundsConfirmation

  # Payments

  - match: POST /domestic-payments
    delivers: DomesticPayment
    <<: &payment
      <<: *keyed
      fields: [body.Data.ConsentId, body.Data.Initiation.InstructedAmount.Amount]
      facts:
        amount:
          money: body.Data.Initiation.InstructedAmount.Amount
          currency: body.Data.Initiation.InstructedAmount.Currency
        payee: &creditor {string: body.Data.Initiation.CreditorAccount.Identification}

  - {match: POST /domestic-scheduled-payments, delivers: [ScheduledPayment, DomesticPayment], <<: *payment}
  - {match: POST /international-payments, delivers: InternationalPayment, <<: *payment}
  - {match: POST /international-scheduled-payments, delivers: [ScheduledPayment, InternationalPayment], <<: *payment}
  - {match: POST /international-standing-orders, delivers: [StandingOrder, InternationalPayment], <<: *payment}

  - match: POST /domestic-standing-orders
    fields: [body.Data.ConsentId, body.Data.Initiation.FirstPaymentAmount.Amount]
    delivers: StandingOrder
    <<: *keyed
    facts:
      # Policy judges the largest of the three, so that a small first payment cannot hide the later ones.
      amount:
        money: >-
          max_by(body.Data.Initiation.[FirstPaymentAmount, RecurringPaymentAmount, FinalPaymentAmount] | [?@],
          &to_number(Amount)).Amount
        currency: >-
          max_by(body.Data.Initiation.[FirstPaymentAmount, RecurringPaymentAmount, FinalPaymentAmount] | [?@],
          &to_number(Amount)).Currency
      payee: *creditor

  - match: POST /file-payments
    fields: [body.Data.ConsentId, body.Data.Initiation.FileHash]
    delivers: BulkPayment
    <<: *keyed

  # `Initiation` only repeats the consent. What is paid, and to whom, is in `Instruction`.
  - match: POST /domestic-vrps
    fields: [body.Data.ConsentId, body.Data.Instruction.InstructedAmount.Amount]
    delivers: VariableRecurringPayment
    <<: *keyed
    facts:
      amount:
        money: body.Data.Instruction.InstructedAmount.Amount
        currency: body.Data.Instruction.InstructedAmount.Currency
      payee: {string: body.Data.Instruction.CreditorAccount.Identification}

  # A bank refuses a payment whose `Initiation` differs from its consent's, so nothing in it is made up afresh.
  - match: POST /domestic-payments
    fields: [body.Data.Initiation.RemittanceInformation.Reference, Data.DomesticPaymentId]
    provides:
      DomesticPayment:
        arguments:
          body:
            Data:
              ConsentId: "{consent_id}"
              Initiation:
                <<: &initiation
                  InstructionIdentification: "{reference or 'NOTPROVIDED'}"
                  EndToEndIdentification: "{reference or 'NOTPROVIDED'}"
                  InstructedAmount: {Amount: "{amount|text}", Currency: "{currency|upper}"}
                  DebtorAccount?: {SchemeName: UK.OBIE.SortCodeAccountNumber, Identification: "{payer_account}"}
                  CreditorAccount:
                    SchemeName: UK.OBIE.SortCodeAccountNumber
                    Identification: "{payee_account}"
                    Name: "{payee_name}"
                RemittanceInformation?: {Reference: "{reference}"}
            Risk: {}
        result: &made {payment_id: Data.DomesticPaymentId, status: Data.Status}

  - match: POST /domestic-payments
    fields: ["body.Data.Initiation.RemittanceInformation.Unstructured[]", Data.DomesticPaymentId]
    provides:
      DomesticPayment:
        arguments:
          body:
            Data:
              ConsentId: "{consent_id}"
              Initiation:
                <<: *initiation
                RemittanceInformation?: {Unstructured: ["{reference}"]}
            Risk: {}
        result: *made

  - match: ["GET /domestic-payments/{PaymentId}", "GET /domestic-vrps/{PaymentId}"]
    fields: [Data.DomesticPaymentId || Data.DomesticVRPId, Data.Status]
    provides:
      PaymentStatus:
        arguments: {PaymentId: "{payment_id}"}
        result:
          status: Data.Status
          amount: [Data.Instruction.InstructedAmount.Amount, Data.Initiation.InstructedAmount.Amount]
          currency: [Data.Instruction.InstructedAmount.Currency, Data.Initiation.InstructedAmount.Currency]
          as_of: Data.StatusUpdateDateTime

# Version 4 shortened the statuses of a consent, so each criterion names both spellings.
workflows:
  - workflowId: payIfFunded
    summary: Make a domestic payment once the customer has authorised it, if funds are available
    description: >-
      Creates a payment consent, waits up to 30 minutes for the customer to authorise it at the bank, checks the funds
      and pays. It fails without paying if the customer refuses or funds are short.
    inputs:
      type: object
      required: [amount, payee_name, payee_account, reference]
      properties:
        amount: {type: string, pattern: '^\d{1,13}(\.\d{1,5})?$', description: "The amount, such as 10.00."}
        currency: {type: string, pattern: "^[A-Z]{3}$", default: GBP}
        payee_name: {type: string, minLength: 1}
        payee_account: {type: string, pattern: '^\d{14}$', description: The sort code and then the account's number.}
        reference: {type: string, minLength: 1, maxLength: 35, description: The reference that the payee sees.}
        risk: {type: object, default: {}, description: "The standard's `Risk` object, if the bank asks for one."}
    steps:
      - stepId: createConsent
        operationPath: "#/paths/~1domestic-payment-consents/post"
        requestBody:
          payload:
            Data:
              Initiation: &instructed
                InstructionIdentification: $inputs.reference
                EndToEndIdentification: $inputs.reference
                InstructedAmount: {Amount: $inputs.amount, Currency: $inputs.currency}
                CreditorAccount:
                  SchemeName: UK.OBIE.SortCodeAccountNumber
                  Identification: $inputs.payee_account
                  Name: $inputs.payee_name
            Risk: $inputs.risk
          replacements: &remittance
            - {target: /Data/Initiation/RemittanceInformation/Reference, value: $inputs.reference}
            - {target: /Data/Initiation/RemittanceInformation/Unstructured/0, value: $inputs.reference}
        successCriteria: &consented
          - condition: $response.body#/Data/ConsentId != null
        outputs: &consent
          consent_id: $response.body#/Data/ConsentId
      - &await_authorisation
        stepId: awaitAuthorisation
        operationPath: "#/paths/~1domestic-payment-consents~1{ConsentId}/get"
        parameters: &by_consent
          - {name: ConsentId, in: path, value: $steps.createConsent.outputs.consent_id}
        successCriteria:
          - condition: $response.body#/Data/Status == 'AUTH' || $response.body#/Data/Status == 'Authorised'
        onFailure:
          - name: customerHasNotAnswered
            type: retry
            retryAfter: 10
            retryLimit: 180
            criteria:
              - condition: >-
                  $response.body#/Data/Status == 'AWAU' || $response.body#/Data/Status == 'AwaitingAuthorisation'
      - stepId: checkFunds
        operationPath: "#/paths/~1domestic-payment-consents~1{ConsentId}~1funds-confirmation/get"
        parameters: *by_consent
        successCriteria:
          - condition: $response.body#/Data/FundsAvailableResult/FundsAvailable == true
      - stepId: pay
        operationPath: "#/paths/~1domestic-payments/post"
        requestBody:
          payload:
            Data: {ConsentId: $steps.createConsent.outputs.consent_id, Initiation: *instructed}
            Risk: $inputs.risk
          replacements: *remittance
        successCriteria:
          - condition: $response.body#/Data/Status != 'RJCT' && $response.body#/Data/Status != 'Rejected'
        outputs:
          payment_id: $response.body#/Data/DomesticPaymentId
          status: $response.body#/Data/Status
    outputs:
      consent_id: $steps.createConsent.outputs.consent_id
      payment_id: $steps.pay.outputs.payment_id
      status: $steps.pay.outputs.status

  - workflowId: authoriseAccountAccess
    summary: Ask for access to a customer's accounts, and wait until the customer authorises it
    inputs:
      type: object
      required: [permissions]
      properties:
        permissions: {type: array, minItems: 1, items: {type: string}, description: Such as ReadAccountsBasic.}
        expires_at: {type: string, format: date-time}
    steps:
      - stepId: createConsent
        operationPath: "#/paths/~1account-access-consents/post"
        requestBody:
          payload:
            Data: {Permissions: $inputs.permissions, ExpirationDateTime: $inputs.expires_at}
            Risk: {}
        successCriteria: *consented
        outputs: *consent
      - <<: *await_authorisation
        operationPath: "#/paths/~1account-access-consents~1{ConsentId}/get"
    outputs:
      consent_id: $steps.createConsent.outputs.consent_id

  - workflowId: confirmFunds
    summary: Ask whether an account holds an amount, once the customer has authorised the question
    inputs:
      type: object
      required: [account, amount, reference]
      properties:
        account: {type: string, pattern: '^\d{14}$', description: The sort code and then the account's number.}
        amount: {type: string, pattern: '^\d{1,13}(\.\d{1,5})?$', description: "The amount, such as 10.00."}
        currency: {type: string, pattern: "^[A-Z]{3}$", default: GBP}
        reference: {type: string, minLength: 1, maxLength: 35}
    steps:
      - stepId: createConsent
        operationPath: "#/paths/~1funds-confirmation-consents/post"
        requestBody:
          payload:
            Data:
              DebtorAccount: {SchemeName: UK.OBIE.SortCodeAccountNumber, Identification: $inputs.account}
        successCriteria: *consented
        outputs: *consent
      - <<: *await_authorisation
        operationPath: "#/paths/~1funds-confirmation-consents~1{ConsentId}/get"
      - stepId: checkFunds
        operationPath: "#/paths/~1funds-confirmations/post"
        requestBody:
          payload:
            Data:
              ConsentId: $steps.createConsent.outputs.consent_id
              Reference: $inputs.reference
              InstructedAmount: {Amount: $inputs.amount, Currency: $inputs.currency}
        outputs:
          funds_available: $response.body#/Data/FundsAvailable
    outputs:
      consent_id: $steps.createConsent.outputs.consent_id
      funds_available: $steps.checkFunds.outputs.funds_available
