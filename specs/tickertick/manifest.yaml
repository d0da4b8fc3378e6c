name: tickertick
spec: openapi.yaml
domain: News
rate_limits: [10/minute, 5/30 seconds]   # per IP address; a sixth call in 30 seconds blocks it for 30
data_classification: public

# Placeholders: put in your own owners, licence, retention, contract price and measured latency.
owner: market-data
license: free
data_retention: 30 days
cost_per_request: 0 USD
typical_latency_ms: 250

operations:
  feed:
    provides:
      Headlines:
        arguments: {q: "z:{ticker|lower}", n: 20}
        each: stories
        result: {title: title, url: url, source: site, summary: description, published_at: time}
  searchTickers:
    domain: MarketData
    provides:
      SymbolSearch:
        arguments: {p: "{company_name}", n: 10}
        each: tickers
        result: {ticker: ticker, name: company_name}
