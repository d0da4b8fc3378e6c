openapi: 3.1.0
info:
  title: Alpha Vantage
  version: "1"
  description: >-
    Quotes, news sentiment, fundamentals and exchange rates. A short, unofficial description.
    Numbers come as text, and a missing one as "None". Failures come with status 200.
servers:
  - url: https://www.alphavantage.co
security:
  - apikey: []
# One path serves everything, so each key below carries the query value that selects its function.
paths:
  /query?function=GLOBAL_QUOTE:
    get:
      operationId: globalQuote
      summary: Latest price and volume of a stock
      parameters:
        - $ref: "#/components/parameters/symbol"
      responses:
        "200":
          description: The quote, which is an empty object for an unknown symbol.
          content:
            application/json:
              schema:
                type: object
                properties:
                  Global Quote:
                    type: object
                    properties:
                      01. symbol: {type: string}
                      02. open: {type: string}
                      03. high: {type: string}
                      04. low: {type: string}
                      05. price: {type: string}
                      06. volume: {type: string}
                      07. latest trading day: {type: string, format: date}
                      08. previous close: {type: string}
                      09. change: {type: string}
                      10. change percent: {type: string, description: Ends in a percent sign.}
  /query?function=NEWS_SENTIMENT:
    get:
      operationId: newsSentiment
      summary: News headlines with a sentiment score for each company they mention
      description: Scores up to -0.35 are bearish, those from -0.15 to 0.15 neutral, and those from 0.35 bullish.
      parameters:
        - {name: tickers, in: query, description: Tickers separated by commas., schema: {type: string}}
        - {name: topics, in: query, schema: {type: string}}
        - {name: time_from, in: query, schema: {type: string}}
        - {name: time_to, in: query, schema: {type: string}}
        - {name: sort, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer}}
      responses:
        "200":
          description: The stories.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items: {type: string}
                  feed:
                    type: array
                    items:
                      type: object
                      properties:
                        title: {type: string}
                        url: {type: string}
                        time_published: {type: string, description: "Like 20240115T120000, with no zone."}
                        overall_sentiment_score: {type: [number, string]}
                        overall_sentiment_label: {type: string}
                        ticker_sentiment:
                          type: array
                          items:
                            type: object
                            properties:
                              ticker: {type: string}
                              relevance_score: {type: string}
                              ticker_sentiment_score: {type: string}
                              ticker_sentiment_label: {type: string}
  /query?function=BALANCE_SHEET:
    get:
      operationId: balanceSheet
      summary: Balance sheets of a company
      parameters:
        - $ref: "#/components/parameters/symbol"
      responses:
        "200":
          description: One report a year.
          content:
            application/json:
              schema:
                type: object
                properties:
                  symbol: {type: string}
                  annualReports:
                    type: array
                    items:
                      type: object
                      properties:
                        fiscalDateEnding: {type: string, format: date}
                        reportedCurrency: {type: string}
                        totalAssets: {type: string, description: The name is unconfirmed.}
                        totalLiabilities: {type: string, description: The name is unconfirmed.}
                        totalShareholderEquity: {type: string, description: The name is unconfirmed.}
  /query?function=SYMBOL_SEARCH:
    get:
      operationId: symbolSearch
      summary: Find a ticker symbol by company name
      parameters:
        - {name: keywords, in: query, required: true, schema: {type: string}}
      responses:
        "200":
          description: The matches.
          content:
            application/json:
              schema:
                type: object
                properties:
                  bestMatches:
                    type: array
                    items:
                      type: object
                      properties:
                        1. symbol: {type: string}
                        2. name: {type: string}
                        3. type: {type: string}
                        4. region: {type: string}
                        8. currency: {type: string}
                        9. matchScore: {type: string}
  /query?function=CURRENCY_EXCHANGE_RATE:
    get:
      operationId: exchangeRate
      summary: Exchange rate between two currencies
      parameters:
        - {name: from_currency, in: query, required: true, schema: {type: string}}
        - {name: to_currency, in: query, required: true, schema: {type: string}}
      responses:
        "200":
          description: The rate.
          content:
            application/json:
              schema:
                type: object
                properties:
                  Realtime Currency Exchange Rate:
                    type: object
                    properties:
                      1. From_Currency Code: {type: string}
                      3. To_Currency Code: {type: string}
                      5. Exchange Rate: {type: string}
                      6. Last Refreshed: {type: string}
                      7. Time Zone: {type: string}
components:
  securitySchemes:
    apikey: {type: apiKey, in: query, name: apikey}
  parameters:
    symbol: {name: symbol, in: query, required: true, description: A ticker such as IBM., schema: {type: string}}
