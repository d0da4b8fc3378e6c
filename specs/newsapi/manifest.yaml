name: newsapi
spec: openapi.yaml
domain: News
credential: env:NEWSAPI_KEY
rate_limits: [100/day]        # the free plan, which releases 50 every 12 hours
allowed_environments: [dev]   # the free plan is thought to be for development only (unconfirmed)
data_classification: public

# Placeholders: put in your own owners, licence, retention, contract price and measured latency.
owner: market-data
credential_owner: market-data
license: free
data_retention: 30 days
cost_per_request: 0.005 USD
typical_latency_ms: 300

failures:
  - {when: "code == 'apiKeyExhausted'", kind: throttled}

operations:
  everything:
    supports: [Keywords]
    provides:
      Headlines:                      # the ticker is only a keyword here, so stories may be off topic
        arguments: {q: "{ticker|upper}"}
        each: articles
        result: {title: title, url: url, source: source.name, summary: description, published_at: publishedAt}
  topHeadlines:
    delivers: [Headlines]
    supports: [Keywords]
