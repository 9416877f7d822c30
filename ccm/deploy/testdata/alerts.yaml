# Cases for promtool. The test fills in the names that start with $.
rule_files: [$RULES]
tests:
  - interval: 1m
    input_series:
      - {series: '$HELD{provider="aws", reason="no_proof"}', values: 0+12x30}
      - {series: '$HELD{provider="aws", reason="young"}', values: 0+12x30}
      - {series: '$REQUESTS{provider="aws", result="success"}', values: 0+90x30}
      - {series: '$REQUESTS{provider="aws", result="throttled"}', values: 0+10x30}
      - {series: '$REQUESTS{provider="gce", result="success"}', values: 0+99x30}
      - {series: '$REQUESTS{provider="gce", result="throttled"}', values: 0+1x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 5m, exp_samples: []}
      - expr: 'ALERTS{alertstate="firing"}'
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CloudkeelNodeDeletionHeld", alertstate="firing", severity="warning", provider="aws", reason="no_proof"}'}
          - {value: 1, labels: 'ALERTS{alertname="CloudkeelCloudThrottling", alertstate="firing", severity="warning", provider="aws"}'}
