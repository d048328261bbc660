# Findings that have no alert of their own: old workers, and files that the kubelet does not write.
rule_files: [../alerts.yaml]
evaluation_interval: 1m

tests:
  - name: old workers alert, but not one that only finishes its requests
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="OldWorker", severity="warning", instance="n1", namespace="shop", pod="web-0", object="configmap/web"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="OldWorker", severity="info", instance="n1", namespace="shop", pod="draining-0", object="configmap/web"}'}
    promql_expr_test:
      - expr: count by (alertname, alertstate, cause, workload) (ALERTS{reason!=""})
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: '{alertname="MountsightReloadMissed", alertstate="firing", cause="OldWorker", workload="web"}'}

  - name: a stopped kubelet hides the token that it renews, and not the one that a sidecar does
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="SyncStalled", cause="KubeletDown", severity="warning", instance="n1"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialExpiring", cause="NotRenewed", severity="warning", instance="n1", namespace="shop", pod="api-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialExpiring", cause="NotRenewed", severity="warning", instance="n1", namespace="shop", pod="web-0", object="file/vault-secrets"}'}
    promql_expr_test:
      - expr: count by (alertname, workload, object) (ALERTS{reason!="", alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: '{alertname="MountsightSyncStalled"}'}
          - {value: 1, labels: '{alertname="MountsightCredentialExpiring", workload="web", object="file/vault-secrets"}'}
