# Illustrative. Give `server` your own host, and `tls` a `ca` if that host's authority is private.
name: bloomberg
spec: openapi.yaml
domain: MarketData
tls:
  certificate: env:BLOOMBERG_CERTIFICATE
  key: env:BLOOMBERG_PRIVATE_KEY
license: enterprise
data_classification: restricted

# Placeholders: put in your own owners, retention, contract price and measured latency.
owner: market-data
credential_owner: market-data
data_retention: 1 day
cost_per_request: 0.05 USD
typical_latency_ms: 90

operations:
  referenceData:
    effect: read
    provides:
      PriceTick:                      # US listings only: a Bloomberg symbol names its market
        arguments:
          body: {securities: ["{ticker|upper} US Equity"], fields: [PX_LAST]}
        result: {price: "data[0].securityData[0].fieldData.PX_LAST"}
    failures:
      - {when: "data[].responseError", kind: unavailable}
      - when: "data[].securityData[].securityError && !(data[].securityData[] | [?!securityError])"
        kind: no_data                 # only if every security failed
