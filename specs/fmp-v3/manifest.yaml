name: fmp-v3
spec: openapi.yaml
domain: MarketData
credential: env:FMP_KEY
deprecated: true
sunset: 2025-08-31       # remove this if your subscription is older, and so still served
rate_limits: [250/day]   # the free plan
data_classification: public

# Placeholders: put in your own owners, licence, retention, contract price and measured latency.
owner: market-data
credential_owner: market-data
license: free
data_retention: 30 days
cost_per_request: 0.001 USD
typical_latency_ms: 200

operations:
  quote:
    provides:
      PriceTick:
        arguments: {symbol: "{ticker|upper}"}
        result: {price: "[0].price", previous_close: "[0].previousClose", as_of: "[0].timestamp"}
