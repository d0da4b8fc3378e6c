openapi: 3.1.0
info:
  title: Finnhub
  version: "1"
  description: Stock quotes, company news, fundamentals and ownership. A short, unofficial description.
servers:
  - url: https://finnhub.io/api/v1
security:
  - token: []
paths:
  /quote:
    get:
      operationId: quote
      summary: Latest price of a stock
      description: An unknown symbol answers 200 with zeros, and so have known ones during outages.
      parameters:
        - $ref: "#/components/parameters/symbol"
      responses:
        "200":
          description: The quote.
          content:
            application/json:
              schema:
                type: object
                properties:
                  c: {type: number, description: Current price.}
                  d: {type: [number, "null"], description: Change since the previous close.}
                  dp: {type: [number, "null"], description: That change in percent.}
                  h: {type: number, description: The day's high.}
                  l: {type: number, description: The day's low.}
                  o: {type: number, description: The day's open.}
                  pc: {type: number, description: Previous close.}
                  t: {type: integer, description: Unix seconds. Seen in replies; the owner's spec omits it.}
  /company-news:
    get:
      operationId: company-news
      summary: News headlines about one company between two dates
      description: Covers North American companies.
      parameters:
        - $ref: "#/components/parameters/symbol"
        - {name: from, in: query, required: true, schema: {type: string, format: date}}
        - {name: to, in: query, required: true, schema: {type: string, format: date}}
      responses:
        "200": {$ref: "#/components/responses/Stories"}
  /news:
    get:
      operationId: market-news
      summary: General market news by category
      parameters:
        - {name: category, in: query, required: true, schema: {type: string, enum: [general, forex, crypto, merger]}}
        - {name: minId, in: query, description: Only stories with a later id., schema: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/Stories"}
  /news-sentiment:
    get:
      operationId: news-sentiment
      summary: Bullish and bearish shares of the news about a US company
      description: Needs a paid plan, and answers 403 without one.
      parameters:
        - $ref: "#/components/parameters/symbol"
      responses:
        "200":
          description: The company's figures beside its sector's.
          content:
            application/json:
              schema:
                type: object
                properties:
                  symbol: {type: string}
                  companyNewsScore: {type: number}
                  sectorAverageNewsScore: {type: number}
                  sectorAverageBullishPercent: {type: number}
                  sentiment:
                    type: object
                    properties:
                      bullishPercent: {type: number}
                      bearishPercent: {type: number}
                  buzz:
                    type: object
                    properties:
                      articlesInLastWeek: {type: integer}
                      weeklyAverage: {type: number}
                      buzz: {type: number}
  /stock/financials:
    get:
      operationId: financials
      summary: Standardised balance sheet, income statement or cash flow
      description: Thought to need a paid plan (unconfirmed).
      parameters:
        - $ref: "#/components/parameters/symbol"
        - name: statement
          in: query
          required: true
          description: bs is the balance sheet, ic income, cf cash flow.
          schema: {type: string, enum: [bs, ic, cf]}
        - {name: freq, in: query, required: true, schema: {type: string, enum: [annual, quarterly, ttm, ytd]}}
      responses:
        "200":
          description: One object a period. The owner does not list its fields.
          content:
            application/json:
              schema:
                type: object
                properties:
                  symbol: {type: string}
                  financials: {type: array, items: {type: object}}
  /stock/fund-ownership:
    get:
      operationId: fund-ownership
      summary: Funds and institutions that hold a company's shares, largest first
      description: Thought to need a paid plan (unconfirmed).
      parameters:
        - $ref: "#/components/parameters/symbol"
        - {name: limit, in: query, description: The most holders to list., schema: {type: integer}}
      responses:
        "200":
          description: The holders.
          content:
            application/json:
              schema:
                type: object
                properties:
                  symbol: {type: string}
                  ownership:
                    type: array
                    items:
                      type: object
                      properties:
                        name: {type: string}
                        share: {type: integer, description: Shares held.}
                        change: {type: integer, description: Shares bought less sold since the period before.}
                        filingDate: {type: string, format: date}
                        portfolioPercent: {type: number}
  /search:
    get:
      operationId: symbol-search
      summary: Find a ticker symbol by company name, ISIN or CUSIP
      parameters:
        - {name: q, in: query, required: true, schema: {type: string}}
        - {name: exchange, in: query, schema: {type: string}}
      responses:
        "200":
          description: The matches.
          content:
            application/json:
              schema:
                type: object
                properties:
                  count: {type: integer}
                  result:
                    type: array
                    items:
                      type: object
                      properties:
                        symbol: {type: string}
                        displaySymbol: {type: string}
                        description: {type: string, description: The security's name.}
                        type: {type: string}
  /forex/rates:
    get:
      operationId: forex-rates
      summary: Exchange rates from one currency to all others
      description: Needs a paid plan, and answers 403 without one.
      parameters:
        - {name: base, in: query, schema: {type: string, default: EUR}}
        - {name: date, in: query, description: The latest rates if left out., schema: {type: string, format: date}}
      responses:
        "200":
          description: Rates by currency code.
          content:
            application/json:
              schema:
                type: object
                properties:
                  base: {type: string}
                  quote: {type: object, additionalProperties: {type: number}}
components:
  securitySchemes:
    token: {type: apiKey, in: query, name: token}
  parameters:
    symbol: {name: symbol, in: query, required: true, description: A ticker such as AAPL., schema: {type: string}}
  responses:
    Stories:
      description: The stories.
      content:
        application/json:
          schema:
            type: array
            items:
              type: object
              properties:
                id: {type: integer}
                category: {type: string}
                datetime: {type: integer, description: Unix seconds.}
                headline: {type: string}
                summary: {type: string}
                source: {type: string}
                url: {type: string}
                image: {type: string}
                related: {type: string}
