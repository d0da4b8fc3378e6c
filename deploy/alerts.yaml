# Prometheus alert rules for the router. docs/reference/monitoring.md describes the metrics.
# They expect the scrape job to be named `router`. Every replica reports the deployment's gauges, hence `max`.
groups:
  - name: router
    rules:
      - alert: RouterDown
        expr: absent(up{job="router"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of the router can be scraped.
      - alert: RouterDatabaseDown
        expr: router_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A replica cannot read the database, so it makes no calls. Run `router doctor`.
      - alert: RouterSealingBehind
        expr: max without (instance, pod) (router_sealing_lag_seconds) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Audit records are not being sealed, so no event leaves. Run `router audit verify`.
      - alert: RouterDeliveryBehind
        expr: max without (instance, pod) (router_delivery_lag_seconds) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Events for {{ $labels.destination }} are waiting. Run `router events status`.
      - alert: RouterWriteUnsettled
        # A series appears with its first count, which `increase` alone would miss.
        expr: >-
          increase(router_calls_total{outcome="unknown"}[15m]) > 0
          or (router_calls_total{outcome="unknown"} unless router_calls_total{outcome="unknown"} offset 15m)
        labels: {severity: critical}
        annotations:
          summary: A write to {{ $labels.api }} has an unknown outcome. Run `router audit unsettled`.
      - alert: RouterSyncStale
        # The default schedule is daily.
        expr: max without (instance, pod) (router_sync_age_seconds) > 26 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No sync has run for over a day. Check that `router schedule` is running.
      - alert: RouterSourcesFailing
        expr: max without (instance, pod) (router_sources_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some sources cannot be synced. Run `router sync --history`.
      - alert: RouterApprovalWaiting
        expr: max without (instance, pod) (router_approval_wait_seconds) > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: A call has waited over four hours for approval. Run `router approvals list`.
      - alert: RouterBudgetNearlySpent
        expr: max without (instance, pod) (router_budget_used_ratio) >= 0.8
        labels: {severity: warning}
        annotations:
          summary: Someone has used 80% of the budget of {{ $labels.budget }}. Run `router audit report spend`.
