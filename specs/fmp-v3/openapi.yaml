openapi: 3.1.0
info:
  title: Financial Modeling Prep, version 3 (retired)
  version: "3"
  description: >-
    Answers 403 "Legacy Endpoint" unless the subscription began before 2025-08-31. A short, unofficial
    description, whose paths and fields are unconfirmed.
servers:
  - url: https://financialmodelingprep.com/api/v3
security:
  - apikey: []
paths:
  /quote/{symbol}:
    get:
      operationId: quote
      summary: Latest price of a stock
      deprecated: true
      parameters:
        - {name: symbol, in: path, required: true, description: A ticker such as AAPL., schema: {type: string}}
      responses:
        "200":
          description: One quote.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  properties:
                    symbol: {type: string}
                    price: {type: number}
                    previousClose: {type: number}
                    timestamp: {type: integer}
        "403":
          description: The subscription is too new for this version.
components:
  securitySchemes:
    apikey: {type: apiKey, in: query, name: apikey}
