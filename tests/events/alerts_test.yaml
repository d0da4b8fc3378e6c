# For `promtool test rules`. Each alert is quiet on a sound deployment, and fires once for two replicas that agree.
rule_files: [../../deploy/alerts.yaml]
tests:
  - name: all goes wrong after twenty minutes
    interval: 1m
    input_series:
      - {series: 'up{job="router"}', values: 1x60}
      - {series: 'router_database_up{instance="a"}', values: 1x20 0x39}
      - {series: 'router_sealing_lag_seconds{instance="a"}', values: 1x20 400x39}
      - {series: 'router_sealing_lag_seconds{instance="b"}', values: 1x20 400x39}
      - {series: 'router_delivery_lag_seconds{instance="a"}', values: 2x20 400x39}
      - {series: 'router_delivery_lag_seconds{instance="b"}', values: 2x20 400x39}
      - {series: 'router_sync_age_seconds{instance="a"}', values: 86000x20 100000x39}
      - {series: 'router_sync_age_seconds{instance="b"}', values: 86000x20 100000x39}
      - {series: 'router_sources_failing{instance="a"}', values: 0x20 1x39}
      - {series: 'router_sources_failing{instance="b"}', values: 0x20 1x39}
      - {series: 'router_approval_wait_seconds{instance="a"}', values: 600x20 20000x39}
      - {series: 'router_approval_wait_seconds{instance="b"}', values: 600x20 20000x39}
      - {series: 'router_budget_used_ratio{instance="a"}', values: 0.79x20 0.8x39}
      - {series: 'router_budget_used_ratio{instance="b"}', values: 0.79x20 0.8x39}
      - {series: 'router_calls_total{api="pay",outcome="unknown"}', values: _x30 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="RouterDatabaseDown"}', value: 1}
          - {labels: '{alertname="RouterSealingBehind"}', value: 1}
          - {labels: '{alertname="RouterDeliveryBehind"}', value: 1}
          - {labels: '{alertname="RouterSyncStale"}', value: 1}
          - {labels: '{alertname="RouterSourcesFailing"}', value: 1}
          - {labels: '{alertname="RouterApprovalWaiting"}', value: 1}
          - {labels: '{alertname="RouterBudgetNearlySpent"}', value: 1}
          - {labels: '{alertname="RouterWriteUnsettled"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 55m
        exp_samples:
          - {labels: '{alertname="RouterDatabaseDown"}', value: 1}
          - {labels: '{alertname="RouterSealingBehind"}', value: 1}
          - {labels: '{alertname="RouterDeliveryBehind"}', value: 1}
          - {labels: '{alertname="RouterSyncStale"}', value: 1}
          - {labels: '{alertname="RouterSourcesFailing"}', value: 1}
          - {labels: '{alertname="RouterApprovalWaiting"}', value: 1}
          - {labels: '{alertname="RouterBudgetNearlySpent"}', value: 1}
  - name: one replica stops, and then the other
    interval: 1m
    input_series:
      - {series: 'up{job="router",instance="a"}', values: 0x30}
      - {series: 'up{job="router",instance="b"}', values: 1x10 0x19}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="RouterDown"}', value: 1}
