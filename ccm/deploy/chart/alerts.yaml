groups:
  - name: cloudkeel
    rules:
      - alert: CloudkeelNodeDeletionHeld
        # A young Node is held as a matter of course.
        expr: sum by (provider, reason) (rate(cloudkeel_node_deletions_held_total{reason!="young"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Node is kept although its instance was not found. Its NodeDeletionHeld Event says what to do.
      - alert: CloudkeelCloudThrottling
        expr: >-
          sum by (provider) (rate(cloudkeel_cloud_requests_total{result="throttled"}[10m]))
          / sum by (provider) (rate(cloudkeel_cloud_requests_total[10m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The cloud throttles over 5% of calls. Lower --cloud-api-qps, or raise the account's limit.
