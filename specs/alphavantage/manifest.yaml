name: alphavantage
spec: openapi.yaml
domain: MarketData
credential: env:ALPHAVANTAGE_KEY
rate_limits: [25/day, 1/second]   # the free plan
data_classification: public

# Placeholders: put in your own owners, licence, retention, contract price and measured latency.
owner: market-data
credential_owner: market-data
license: free
data_retention: 30 days
cost_per_request: 0.002 USD
typical_latency_ms: 400

# Every failure is a 200. The limit messages advertise premium plans too, so the order matters.
failures:
  - {when: Information, text: per second, kind: throttled}
  - {when: Information, text: is a premium endpoint, kind: unauthorized}   # wording unconfirmed
  - {when: Information, text: Invalid inputs, kind: invalid}
  - {when: Information || Note, kind: throttled}
  - {when: '"Error Message"', text: apikey, kind: unauthorized}            # wording unconfirmed
  - {when: '"Error Message"', kind: invalid}

operations:
  globalQuote:
    provides:
      PriceTick:                      # no as_of: the reply has a trading day, not a time
        arguments: {symbol: "{ticker|upper}"}
        result:
          price: '"Global Quote"."05. price"'
          previous_close: '"Global Quote"."08. previous close"'
    failures:
      - {when: '"Global Quote" == `{}`', kind: no_data}
  newsSentiment:
    domain: News
    provides:
      Headlines:                      # no published_at: the zone of time_published is unconfirmed
        arguments: {tickers: "{ticker|upper}"}
        each: feed
        result: {title: title, url: url}
      Sentiment:                      # the mean of this company's scores, not of the stories' overall ones
        arguments: {tickers: "{ticker|upper}"}
        result:
          score: >-
            avg((feed || `[]`)[].ticker_sentiment[] | [?ticker == upper(input('ticker'))].to_number(ticker_sentiment_score))
          articles: >-
            length((feed || `[]`)[].ticker_sentiment[] | [?ticker == upper(input('ticker'))])
  balanceSheet:
    domain: Fundamentals
    provides:
      BalanceSheet:                   # the names of the three totals are unconfirmed
        arguments: {symbol: "{ticker|upper}"}
        result:
          total_assets: annualReports[0].totalAssets
          total_liabilities: annualReports[0].totalLiabilities
          total_equity: annualReports[0].totalShareholderEquity
          currency: annualReports[0].reportedCurrency
          period_end: annualReports[0].fiscalDateEnding
  symbolSearch:
    provides:
      SymbolSearch:
        arguments: {keywords: "{company_name}"}
        each: bestMatches
        result: {ticker: '"1. symbol"', name: '"2. name"'}
  exchangeRate:
    provides:
      FxRate:
        arguments: {from_currency: "{base|upper}", to_currency: "{quote|upper}"}
        result:
          rate: '"Realtime Currency Exchange Rate"."5. Exchange Rate"'
          as_of: >-
            ["Realtime Currency Exchange Rate"][?"7. Time Zone" == 'UTC'] | [0]."6. Last Refreshed"
