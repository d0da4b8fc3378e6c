openapi: 3.1.0
info:
  title: Financial Modeling Prep
  version: stable
  description: >-
    Quotes, financial statements and stock news. A short, unofficial description. Every reply is a list.
    A symbol or an endpoint outside the plan answers 402 with a body that is not JSON.
servers:
  - url: https://financialmodelingprep.com/stable
security:
  - apikey: []
paths:
  /quote:
    get:
      operationId: quote
      summary: Latest price of a stock, or exchange rate of a currency pair
      parameters:
        - name: symbol
          in: query
          required: true
          description: A ticker such as AAPL, or a pair such as EURUSD.
          schema: {type: string}
      responses:
        "200":
          description: One quote; thought to be none for an unknown symbol (unconfirmed).
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  properties:
                    symbol: {type: string}
                    name: {type: string}
                    price: {type: number}
                    change: {type: number}
                    changePercentage: {type: number}
                    open: {type: number}
                    previousClose: {type: number}
                    dayLow: {type: number}
                    dayHigh: {type: number}
                    volume: {type: number}
                    marketCap: {type: [number, "null"]}
                    exchange: {type: string}
                    timestamp: {type: integer}
  /news/stock:
    get:
      operationId: stockNews
      summary: News headlines about given stocks
      description: Whether the free plan includes it is unconfirmed.
      parameters:
        - name: symbols
          in: query
          required: true
          description: Tickers separated by commas. The parameter's name is unconfirmed.
          schema: {type: string}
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
                    symbol: {type: string}
                    publishedDate: {type: string, description: A date and time with no zone.}
                    publisher: {type: string}
                    title: {type: string}
                    text: {type: string}
                    site: {type: string}
                    url: {type: string}
                    image: {type: string}
  /balance-sheet-statement:
    get:
      operationId: balanceSheet
      summary: Balance sheets of a company
      parameters:
        - {name: symbol, in: query, required: true, description: A ticker such as AAPL., schema: {type: string}}
        - {name: period, in: query, description: Unconfirmed., schema: {type: string}}
        - {name: limit, in: query, description: Unconfirmed., schema: {type: integer}}
      responses:
        "200":
          description: One statement a period.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  properties:
                    date: {type: string, format: date}
                    symbol: {type: string}
                    reportedCurrency: {type: string}
                    fiscalYear: {type: string}
                    period: {type: string}
                    cashAndCashEquivalents: {type: number}
                    totalCurrentAssets: {type: number}
                    totalAssets: {type: number}
                    totalLiabilities: {type: number, description: The name is unconfirmed.}
                    totalStockholdersEquity: {type: number, description: The name is unconfirmed.}
  /search-name:
    get:
      operationId: searchName
      summary: Find a ticker symbol by company name
      parameters:
        - {name: query, in: query, required: true, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer}}
      responses:
        "200":
          description: The matches.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  properties:
                    symbol: {type: string}
                    name: {type: string}
                    currency: {type: string}
                    exchange: {type: string}
                    exchangeFullName: {type: string}
components:
  securitySchemes:
    apikey: {type: apiKey, in: query, name: apikey}
