name: benzinga
spec: openapi.yaml
domain: News
credential: env:BENZINGA_KEY
# rate_limits: set by your contract
data_classification: public

# Placeholders: put in your own owners, licence, retention, contract price and measured latency.
owner: market-data
credential_owner: market-data
license: enterprise
data_retention: 30 days
cost_per_request: 0.004 USD
typical_latency_ms: 180

operations:
  news:
    provides:
      Headlines:
        arguments: {tickers: "{ticker|upper}", displayOutput: abstract}   # the default leaves `teaser` empty
        each: "@"
        result: {title: title, url: url, source: "'Benzinga'", summary: teaser, published_at: created}
  delayedQuote:
    domain: MarketData
    data_delay: 15 minutes
    provides:
      PriceTick:
        arguments: {symbols: "{ticker|upper}"}
        result: {price: "*.lastTradePrice | [0]", as_of: "*.lastTradeTime | [0]"}
  balanceSheet:                       # not mapped: its fields are undocumented
    domain: Fundamentals
    delivers: [BalanceSheet]
    supports: [Ticker]
