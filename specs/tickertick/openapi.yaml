openapi: 3.1.0
info:
  title: TickerTick
  version: "1"
  description: A stock news feed that needs no key. A short, unofficial description.
servers:
  - url: https://api.tickertick.com
security: []
paths:
  /feed:
    get:
      operationId: feed
      summary: Latest news headlines that match a query
      parameters:
        - name: q
          in: query
          description: >-
            z:aapl for stories about a ticker, tt:aapl for a broader choice, and terms joined as in
            (and tt:aapl s:sec). Write tickers in lower case.
          schema: {type: string}
        - {name: n, in: query, description: How many stories., schema: {type: integer, minimum: 1, maximum: 200}}
        - {name: last, in: query, description: The last_id of the page before., schema: {type: string}}
      responses:
        "200":
          description: One page of stories.
          content:
            application/json:
              schema:
                type: object
                properties:
                  last_id: {type: string}
                  stories:
                    type: array
                    items:
                      type: object
                      properties:
                        id: {type: string, description: May begin with a minus sign.}
                        title: {type: string}
                        url: {type: string}
                        site: {type: string}
                        time: {type: integer, description: Unix milliseconds.}
                        description: {type: string}
                        tags: {type: array, items: {type: string}}
                        tickers: {type: array, items: {type: string}}
  /tickers:
    get:
      operationId: searchTickers
      summary: Find a ticker symbol by company name
      parameters:
        - {name: p, in: query, description: Part of a name or a ticker., schema: {type: string}}
        - {name: n, in: query, description: How many matches., schema: {type: integer}}
      responses:
        "200":
          description: The matches.
          content:
            application/json:
              schema:
                type: object
                properties:
                  tickers:
                    type: array
                    items:
                      type: object
                      properties:
                        ticker: {type: string}
                        company_name: {type: string}
