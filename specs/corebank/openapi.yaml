openapi: 3.1.0
info:
  title: Core banking
  version: "1"
  description: An invented bank's customers, accounts, holdings and payments. Amounts are decimal text.
servers:
  - url: https://corebank.example/v1
security:
  - serviceToken: []
paths:
  /customers:
    get:
      operationId: searchCustomers
      summary: Find customers by name
      parameters:
        - {name: name, in: query, required: true, description: Any part of the name., schema: {type: string, minLength: 2}}
      responses:
        "200":
          description: The customers that match, who may be several.
          content:
            application/json:
              schema:
                type: object
                properties:
                  customers: {type: array, items: {$ref: "#/components/schemas/Customer"}}
          links:
            customer: {operationId: getCustomer, parameters: {customerId: "$response.body#/customers/0/customerId"}}
  /customers/{customerId}:
    get:
      operationId: getCustomer
      summary: Profile of one customer
      parameters:
        - $ref: "#/components/parameters/customerId"
      responses:
        "200":
          description: The customer.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Customer"}
          links:
            accounts: {operationId: listCustomerAccounts, parameters: {customerId: "$response.body#/customerId"}}
            holdings: {operationId: listHoldings, parameters: {customerId: "$response.body#/customerId"}}
        "404": {$ref: "#/components/responses/Problem"}
  /customers/{customerId}/accounts:
    get:
      operationId: listCustomerAccounts
      summary: Accounts of one customer
      parameters:
        - $ref: "#/components/parameters/customerId"
      responses:
        "200":
          description: The accounts.
          content:
            application/json:
              schema:
                type: object
                properties:
                  accounts: {type: array, items: {$ref: "#/components/schemas/Account"}}
          links:
            balance: {operationId: getBalance, parameters: {accountId: "$response.body#/accounts/0/accountId"}}
            transactions: {operationId: listTransactions, parameters: {accountId: "$response.body#/accounts/0/accountId"}}
        "404": {$ref: "#/components/responses/Problem"}
  /customers/{customerId}/holdings:
    get:
      operationId: listHoldings
      summary: Securities in one customer's portfolio
      parameters:
        - $ref: "#/components/parameters/customerId"
      responses:
        "200":
          description: The positions.
          content:
            application/json:
              schema:
                type: object
                properties:
                  holdings:
                    type: array
                    items:
                      type: object
                      properties:
                        ticker: {type: string}
                        quantity: {type: string}
                        averageCost: {$ref: "#/components/schemas/Amount"}
                        currency: {$ref: "#/components/schemas/Currency"}
        "404": {$ref: "#/components/responses/Problem"}
  /accounts:
    get:
      operationId: listAllAccounts
      summary: Bulk listing of every account in the bank
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100, default: 100}}
        - {name: cursor, in: query, description: The nextCursor of the page before., schema: {type: string}}
      responses:
        "200":
          description: One page of accounts.
          content:
            application/json:
              schema:
                type: object
                properties:
                  accounts: {type: array, items: {$ref: "#/components/schemas/Account"}}
                  nextCursor: {type: [string, "null"], description: Null on the last page.}
  /accounts/{accountId}/balance:
    get:
      operationId: getBalance
      summary: Current balance of an account
      parameters:
        - $ref: "#/components/parameters/accountId"
      responses:
        "200":
          description: The balance.
          content:
            application/json:
              schema:
                type: object
                properties:
                  accountId: {type: string}
                  balance: {$ref: "#/components/schemas/Amount"}
                  currency: {$ref: "#/components/schemas/Currency"}
                  asOf: {type: string, format: date-time}
        "404": {$ref: "#/components/responses/Problem"}
  /accounts/{accountId}/transactions:
    get:
      operationId: listTransactions
      summary: Transactions booked on an account, newest first
      parameters:
        - $ref: "#/components/parameters/accountId"
        - {name: since, in: query, description: The first day to include., schema: {type: string, format: date}}
      responses:
        "200":
          description: The transactions. Money out is negative.
          content:
            application/json:
              schema:
                type: object
                properties:
                  transactions:
                    type: array
                    items:
                      type: object
                      properties:
                        transactionId: {type: string}
                        amount: {$ref: "#/components/schemas/Amount"}
                        currency: {$ref: "#/components/schemas/Currency"}
                        bookedOn: {type: string, format: date}
                        description: {type: string}
        "404": {$ref: "#/components/responses/Problem"}
  /payments:
    post:
      operationId: createPayment
      summary: Send a payment from a customer's account
      parameters:
        - name: Idempotency-Key
          in: header
          required: true
          description: A repeat with the same key and order gets the first answer, and moves no money.
          schema: {type: string, maxLength: 64}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [customerId, accountId, creditorIban, amount, currency]
              properties:
                customerId: {type: string, description: Who pays.}
                accountId: {type: string, description: That customer's account to debit.}
                creditorIban: {type: string, pattern: "^[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}$"}
                amount: {type: string, pattern: '^[0-9]{1,13}(\.[0-9]{1,2})?$', examples: ["25.00"]}
                currency: {$ref: "#/components/schemas/Currency"}
                reference: {type: string, maxLength: 140}
      responses:
        "201":
          description: The payment was made.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Payment"}
          links:
            status: {operationId: getPayment, parameters: {paymentId: "$response.body#/paymentId"}}
        "409": {$ref: "#/components/responses/Problem", description: The key was used for another order.}
        "422": {$ref: "#/components/responses/Problem", description: "Refused, as for lack of funds."}
  /payments/{paymentId}:
    get:
      operationId: getPayment
      summary: Status of a payment
      parameters:
        - {name: paymentId, in: path, required: true, schema: {type: string}}
      responses:
        "200":
          description: The payment.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Payment"}
        "404": {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    serviceToken: {type: http, scheme: bearer}
  parameters:
    customerId: {name: customerId, in: path, required: true, schema: {type: string, examples: [c42]}}
    accountId: {name: accountId, in: path, required: true, schema: {type: string, examples: [a1001]}}
  responses:
    Problem:
      description: What went wrong.
      content:
        application/json:
          schema:
            type: object
            properties:
              code: {type: string}
              message: {type: string}
  schemas:
    Amount: {type: string, pattern: '^-?[0-9]+(\.[0-9]{1,2})?$'}
    Currency: {type: string, pattern: "^[A-Z]{3}$"}
    Customer:
      type: object
      properties:
        customerId: {type: string}
        name: {type: string}
        segment: {type: string, enum: [retail, private, business]}
    Account:
      type: object
      properties:
        accountId: {type: string}
        customerId: {type: string}
        type: {type: string, enum: [current, savings]}
        iban: {type: string}
        currency: {$ref: "#/components/schemas/Currency"}
    Payment:
      type: object
      properties:
        paymentId: {type: string}
        status: {type: string, enum: [settled]}
        customerId: {type: string}
        accountId: {type: string}
        creditorIban: {type: string}
        amount: {$ref: "#/components/schemas/Amount"}
        currency: {$ref: "#/components/schemas/Currency"}
        reference: {type: string}
