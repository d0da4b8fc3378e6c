openapi: 3.1.0
info:
  title: Benzinga
  version: "2"
  description: A financial newswire, with delayed quotes and fundamentals. A short, unofficial description.
servers:
  - url: https://api.benzinga.com
security:
  - token: []
paths:
  /api/v2/news:
    get:
      operationId: news
      summary: Newswire headlines, by ticker, channel or date
      description: The request must say that it accepts JSON.
      parameters:
        - {name: tickers, in: query, description: Tickers separated by commas., schema: {type: string}}
        - {name: channels, in: query, schema: {type: string}}
        - {name: dateFrom, in: query, schema: {type: string, format: date}}
        - {name: dateTo, in: query, schema: {type: string, format: date}}
        - {name: displayOutput, in: query, description: "How much of each story to send: headline (the default), abstract (adds the teaser) or full.", schema: {type: string}}
        - {name: page, in: query, schema: {type: integer}}
        - {name: pageSize, in: query, schema: {type: integer}}
      responses:
        "200":
          description: The stories.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  properties:
                    id: {type: integer}
                    title: {type: string}
                    teaser: {type: string}
                    body: {type: string}
                    author: {type: string}
                    created: {type: string, description: "Like Mon, 01 Jan 2024 13:35:14 -0400."}
                    updated: {type: string}
                    url: {type: string}
                    stocks: {type: array, items: {type: object, properties: {name: {type: string}}}}
                    channels: {type: array, items: {type: object}}
                    tags: {type: array, items: {type: object}}
  /api/v2/quoteDelayed:
    get:
      operationId: delayedQuote
      summary: Price of a stock, 15 minutes late
      parameters:
        - {name: symbols, in: query, description: Tickers separated by commas., schema: {type: string}}
        - {name: isin, in: query, schema: {type: string}}
        - {name: cik, in: query, schema: {type: string}}
      responses:
        "200":
          description: Quotes by symbol, as the owner's example shows. The owner's specs give other shapes.
          content:
            application/json:
              schema:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    symbol: {type: string}
                    lastTradePrice: {type: number}
                    lastTradeTime: {type: integer, description: Unix milliseconds.}
                    bidPrice: {type: number}
                    askPrice: {type: number}
                    close: {type: number}
                    change: {type: number}
                    changePercent: {type: number}
                    volume: {type: integer}
  /api/v3/fundamentals/balance-sheet:
    get:
      operationId: balanceSheet
      summary: Balance sheets of given companies
      parameters:
        - {name: symbols, in: query, required: true, description: Tickers separated by commas., schema: {type: string}}
        - {name: from, in: query, schema: {type: string}}
        - {name: to, in: query, schema: {type: string}}
        - {name: date, in: query, schema: {type: string}}
      responses:
        "200":
          description: The owner does not list the fields of `data`.
          content:
            application/json:
              schema:
                type: object
                properties:
                  ok: {type: boolean}
                  data: {type: array, items: {type: object}}
components:
  securitySchemes:
    token: {type: apiKey, in: query, name: token}
