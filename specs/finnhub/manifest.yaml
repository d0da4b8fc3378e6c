name: finnhub
spec: openapi.yaml
domain: MarketData
credential: env:FINNHUB_KEY
rate_limits: [60/minute, 30/second]   # the free plan
data_classification: public

# Placeholders: put in your own owners, licence, retention, contract price and measured latency.
owner: market-data
credential_owner: market-data
license: free
data_retention: 30 days
cost_per_request: 0.0005 USD
typical_latency_ms: 120

operations:
  quote:
    data_delay: 0 seconds
    provides:
      PriceTick:
        arguments: {symbol: "{ticker|upper}"}
        result: {price: c, previous_close: pc, as_of: t}
    failures:
      - {when: "c == `0`", kind: no_data}
  company-news:
    domain: News
    provides:
      Headlines:
        arguments: {symbol: "{ticker|upper}", from: "{today-7d}", to: "{today}"}
        each: "@"
        result: {title: headline, url: url, source: source, summary: summary, published_at: datetime}
  market-news:
    domain: News
    delivers: [MarketNews]
  news-sentiment:                     # not mapped: it gives two shares, not a score from -1 to 1
    domain: News
    delivers: [Sentiment]
    supports: [Ticker]
  financials:                         # not mapped: its fields are undocumented
    domain: Fundamentals
    delivers: [BalanceSheet]
    supports: [Ticker]
  fund-ownership:
    domain: Fundamentals
    provides:
      InstitutionalData:
        arguments: {symbol: "{ticker|upper}"}
        each: ownership
        result: {holder: name, shares: share, change: change, filed_on: filingDate}
  symbol-search:
    provides:
      SymbolSearch:
        arguments: {q: "{company_name}"}
        each: result
        result: {ticker: symbol, name: description}
  forex-rates:                        # not mapped: it is outside the free plan
    delivers: [FxRate]
    supports: [Currency]
