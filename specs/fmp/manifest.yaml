name: fmp
spec: openapi.yaml
domain: MarketData
credential: env:FMP_KEY
supersedes: fmp-v3
rate_limits: [250/day]   # the free plan
data_classification: public

# Placeholders: put in your own owners, licence, retention, contract price and measured latency.
owner: market-data
credential_owner: market-data
license: free
data_retention: 30 days
cost_per_request: 0.001 USD
typical_latency_ms: 200

failures:
  # One symbol outside the plan says nothing against the key or the provider.
  - {status: 402, text: Premium Query Parameter, kind: no_data}

operations:
  quote:
    provides:
      PriceTick:
        arguments: {symbol: "{ticker|upper}"}
        result: {price: "[0].price", previous_close: "[0].previousClose", as_of: "[0].timestamp"}
      FxRate:
        arguments: {symbol: "{base|upper}{quote|upper}"}
        result: {rate: "[0].price", as_of: "[0].timestamp"}
    failures:
      - {status: 200, when: "@ == `[]`", kind: no_data}
  stockNews:
    domain: News
    provides:
      Headlines:                      # no published_at: the zone of publishedDate is unconfirmed
        arguments: {symbols: "{ticker|upper}"}
        each: "@"
        result: {title: title, url: url, source: publisher, summary: text}
  balanceSheet:
    domain: Fundamentals
    provides:
      BalanceSheet:                   # the names for liabilities and equity are unconfirmed
        arguments: {symbol: "{ticker|upper}"}
        result:
          total_assets: "[0].totalAssets"
          total_liabilities: "[0].totalLiabilities"
          total_equity: "[0].totalStockholdersEquity"
          currency: "[0].reportedCurrency"
          period_end: "[0].date"
  searchName:
    provides:
      SymbolSearch:
        arguments: {query: "{company_name}"}
        each: "@"
        result: {ticker: symbol, name: name}
