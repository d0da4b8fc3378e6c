openapi: 3.1.0
info:
  title: Marketaux
  version: "1"
  description: >-
    Financial news, tagged with the companies it mentions. A short, unofficial description, drawn from
    third parties only. A used-up daily allowance answers 402.
servers:
  - url: https://api.marketaux.com/v1
security:
  - apiToken: []
paths:
  /news/all:
    get:
      operationId: news
      summary: News headlines with a sentiment score for each company they mention
      parameters:
        - {name: symbols, in: query, description: Tickers separated by commas., schema: {type: string}}
        - {name: search, in: query, schema: {type: string}}
        - {name: filter_entities, in: query, schema: {type: boolean}}
        - {name: must_have_entities, in: query, schema: {type: boolean}}
        - {name: sentiment_gte, in: query, schema: {type: number}}
        - {name: sentiment_lte, in: query, schema: {type: number}}
        - {name: language, in: query, schema: {type: string}}
        - {name: published_after, in: query, schema: {type: string}}
        - {name: published_before, in: query, schema: {type: string}}
        - {name: limit, in: query, description: The free plan gives 3 whatever this says., schema: {type: integer}}
        - {name: page, in: query, schema: {type: integer}}
      responses:
        "200":
          description: One page of stories.
          content:
            application/json:
              schema:
                type: object
                properties:
                  meta: {$ref: "#/components/schemas/Meta"}
                  data:
                    type: array
                    items:
                      type: object
                      properties:
                        uuid: {type: string}
                        title: {type: string}
                        description: {type: string}
                        snippet: {type: string}
                        url: {type: string}
                        source: {type: string}
                        published_at: {type: string, format: date-time}
                        entities:
                          type: array
                          items:
                            type: object
                            properties:
                              symbol: {type: string}
                              name: {type: string}
                              type: {type: string}
                              match_score: {type: number}
                              sentiment_score: {type: number}
  /entity/search:
    get:
      operationId: entitySearch
      summary: Find a ticker symbol by company name
      parameters:
        - {name: search, in: query, schema: {type: string}}
        - {name: symbols, in: query, schema: {type: string}}
        - {name: exchanges, in: query, schema: {type: string}}
        - {name: types, in: query, schema: {type: string}}
        - {name: countries, in: query, schema: {type: string}}
        - {name: page, in: query, schema: {type: integer}}
      responses:
        "200":
          description: One page of matches.
          content:
            application/json:
              schema:
                type: object
                properties:
                  meta: {$ref: "#/components/schemas/Meta"}
                  data:
                    type: array
                    items:
                      type: object
                      properties:
                        symbol: {type: string}
                        name: {type: string}
                        type: {type: string}
                        industry: {type: string}
                        exchange: {type: [string, "null"]}
                        country: {type: string}
components:
  securitySchemes:
    apiToken: {type: apiKey, in: query, name: api_token}
  schemas:
    Meta:
      type: object
      properties:
        found: {type: integer}
        returned: {type: integer}
        limit: {type: integer}
        page: {type: integer}
