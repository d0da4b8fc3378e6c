name: marketaux
spec: openapi.yaml
domain: News
credential: env:MARKETAUX_KEY
rate_limits: [100/day]   # the free plan; there is also a limit per minute, whose number is unconfirmed
data_classification: public

# Placeholders: put in your own owners, licence, retention, contract price and measured latency.
owner: market-data
credential_owner: market-data
license: free
data_retention: 30 days
cost_per_request: 0.0015 USD
typical_latency_ms: 350

failures:
  - {status: 402, kind: throttled}    # the day's allowance is used up

operations:
  news:
    provides:
      Headlines:
        arguments: {symbols: "{ticker|upper}"}
        each: data
        result: {title: title, url: url, source: source, summary: description, published_at: published_at}
      Sentiment:                      # the mean of this company's scores; stories mention others too
        arguments: {symbols: "{ticker|upper}"}
        result:
          score: >-
            avg((data || `[]`)[].entities[] | [?symbol == upper(input('ticker'))].sentiment_score)
          articles: >-
            length((data || `[]`)[].entities[] | [?symbol == upper(input('ticker'))].sentiment_score)
  entitySearch:
    domain: MarketData
    provides:
      SymbolSearch:
        arguments: {search: "{company_name}"}
        each: data
        result: {ticker: symbol, name: name}
