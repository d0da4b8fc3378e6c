openapi: 3.1.0
info:
  title: NewsAPI
  version: "2"
  description: Keyword search over general news. It knows nothing of tickers. A short, unofficial description.
servers:
  - url: https://newsapi.org/v2
security:
  - apiKey: []
paths:
  /everything:
    get:
      operationId: everything
      summary: Search news articles by keyword
      parameters:
        - {name: q, in: query, description: Words to look for., schema: {type: string}}
        - {name: sources, in: query, schema: {type: string}}
        - {name: domains, in: query, schema: {type: string}}
        - {name: from, in: query, schema: {type: string}}
        - {name: to, in: query, schema: {type: string}}
        - {name: language, in: query, schema: {type: string}}
        - {name: sortBy, in: query, schema: {type: string}}
        - {name: page, in: query, schema: {type: integer}}
        - {name: pageSize, in: query, schema: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/Articles"}
        default: {$ref: "#/components/responses/Error"}
  /top-headlines:
    get:
      operationId: topHeadlines
      summary: Top news headlines by country, category or source
      parameters:
        - {name: q, in: query, description: Words to look for., schema: {type: string}}
        - {name: sources, in: query, description: Not together with country or category., schema: {type: string}}
        - {name: category, in: query, schema: {type: string}}
        - {name: country, in: query, schema: {type: string}}
        - {name: language, in: query, schema: {type: string}}
        - {name: page, in: query, schema: {type: integer}}
        - {name: pageSize, in: query, schema: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/Articles"}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    apiKey: {type: apiKey, in: header, name: X-Api-Key}
  responses:
    Articles:
      description: One page of articles.
      content:
        application/json:
          schema:
            type: object
            properties:
              status: {type: string}
              totalResults: {type: integer}
              articles:
                type: array
                items:
                  type: object
                  properties:
                    source: {type: object, properties: {id: {type: [string, "null"]}, name: {type: string}}}
                    author: {type: [string, "null"]}
                    title: {type: string}
                    description: {type: [string, "null"]}
                    url: {type: string}
                    urlToImage: {type: [string, "null"]}
                    publishedAt: {type: string, format: date-time}
    Error:
      description: A failure, with status 400, 401, 429 or 500.
      content:
        application/json:
          schema:
            type: object
            properties:
              status: {type: string}
              code: {type: string, examples: [apiKeyInvalid, parametersMissing, rateLimited]}
              message: {type: string}
