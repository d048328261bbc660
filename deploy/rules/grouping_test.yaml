# One alert for each workload or node and reason, which still names a pod.
rule_files: [../alerts.yaml]
evaluation_interval: 1m

tests:
  - name: replicas on several nodes are one alert, with the oldest pod
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="web-7d9f8b6c54-x2x4z", instance="n1", node="n1"}'
        values: 200x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="web-7d9f8b6c54-x2x4z", instance="n1", node="n1", volume="tls"}'
        values: 300x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="web-7d9f8b6c54-k8m9p", instance="n2", node="n2"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="web-5c6b7d8f9-q7w2r", instance="n3", node="n3"}'
        values: 300x20
    alert_rule_test:
      - alertname: MountsightReloadMissed
        eval_time: 6m
        exp_alerts:
          - exp_labels:
              {reason: ReloadMissed, cause: Notified, severity: warning, namespace: shop, workload: web,
               pod: web-7d9f8b6c54-k8m9p, instance: n2, node: n2}
            exp_annotations:
              summary: A container has not opened the new version of a key that it read.
              description: >-
                ReloadMissed/Notified in 3 pod(s) of shop/web.
                See: kubectl mountsight status pod/web-7d9f8b6c54-k8m9p -n shop
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#reloadmissed

  - name: each controller's pods are grouped, and other workloads are kept apart
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="db-0", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="db-12", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="bank", pod="db-0", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="fluent-bit-x2x4z", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="fluent-bit-k8m9p", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="backup-29443680-x2x4z", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="backup-29443740-k8m9p", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="db-proxy", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="db-https-7d9f8b6c54-x2x4z", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="a-very-long-deployment-name-that-is-cut-short-by-k8s-7d9f8x2x4z", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="a-very-long-deployment-name-that-is-cut-short-by-k8s-7d9f8k8m9p", instance="n1", node="n1"}'
        values: 100x20
    promql_expr_test:
      - expr: count by (namespace, workload) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{namespace="bank", workload="db"}'}
          - {value: 1, labels: '{namespace="shop", workload="db"}'}
          - {value: 1, labels: '{namespace="shop", workload="fluent-bit"}'}
          - {value: 1, labels: '{namespace="shop", workload="backup"}'}
          - {value: 1, labels: '{namespace="shop", workload="db-proxy"}'}
          - {value: 1, labels: '{namespace="shop", workload="db-https"}'}
          - {value: 1, labels: '{namespace="shop", workload="a-very-long-deployment-name-that-is-cut-short-by-k8s-7d9f8"}'}

  - name: a critical replica stands for the workload, though another is older
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialExpiring", cause="NotReloaded", severity="warning", namespace="shop", pod="web-0", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialExpiring", cause="NotReloaded", severity="critical", namespace="shop", pod="web-1", instance="n2", node="n2"}'
        values: 200x20
    promql_expr_test:
      - expr: count by (pod, severity) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{pod="web-1", severity="critical"}'}

  - name: when the named pod goes, the next takes over with no gap and no overlap
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="web-0", instance="n1", node="n1"}'
        values: 100x9 stale
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="web-1", instance="n2", node="n2"}'
        values: 200x30
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 14m
        exp_samples:
          - {value: 1, labels: '{pod="web-0"}'}
      - expr: count by (pod) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{pod="web-1"}'}

  - name: a rolling restart that repairs the workload starts no new alert
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="web-0", instance="n1", node="n1"}'
        values: 100x9 stale
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="web-1", instance="n2", node="n2"}'
        values: 200x11 stale
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="web-2", instance="n3", node="n3"}'
        values: 300x13 stale
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 14m
        exp_samples:
          - {value: 1, labels: '{pod="web-0"}'}
      - expr: count by (pod) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 15m
        exp_samples: []
      - expr: count by (pod) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 19m
        exp_samples: []

  - name: an agent's restart does not resolve the alert
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="shop", pod="web-0", instance="n1", node="n1"}'
        values: 100x9 stale _ 100x20
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: '{pod="web-0"}'}
      - expr: count by (pod) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{pod="web-0"}'}

  - name: orphans are one alert for each node
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="OrphanedPod", cause="SubPathFile", severity="warning", namespace="shop", pod="web-0", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="OrphanedPod", cause="CSIMetadata", severity="warning", namespace="bank", pod="db-0", instance="n1", node="n1"}'
        values: 200x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="OrphanedPod", cause="NotEmpty", severity="warning", instance="n1", node="n1"}'
        values: 300x20
    alert_rule_test:
      - alertname: MountsightOrphanedPod
        eval_time: 6m
        exp_alerts:
          - exp_labels: {reason: OrphanedPod, cause: SubPathFile, severity: warning, namespace: shop, pod: web-0, instance: n1, node: n1}
            exp_annotations:
              summary: The kubelet cannot remove a dead pod's directory.
              description: "OrphanedPod/SubPathFile on node n1, 3 finding(s). See: kubectl mountsight status -A"
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#orphanedpod

  - name: two stopped kubelets are two alerts
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="SyncStalled", cause="KubeletDown", severity="warning", instance="n1", node="n1"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="SyncStalled", cause="KubeletDown", severity="warning", instance="n2", node="n2"}'
        values: 100x20
    alert_rule_test:
      - alertname: MountsightSyncStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {reason: SyncStalled, cause: KubeletDown, severity: warning, instance: n1, node: n1}
            exp_annotations:
              summary: The kubelet has stopped checking a volume.
              description: "SyncStalled/KubeletDown on node n1. See: kubectl mountsight status -A"
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#syncstalled
          - exp_labels: {reason: SyncStalled, cause: KubeletDown, severity: warning, instance: n2, node: n2}
            exp_annotations:
              summary: The kubelet has stopped checking a volume.
              description: "SyncStalled/KubeletDown on node n2. See: kubectl mountsight status -A"
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#syncstalled

  - name: EnvStale never alerts
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="EnvStale", cause="", severity="info", namespace="shop", pod="web-0", instance="n1", node="n1"}'
        values: 100x60
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 1h
        exp_samples: []

  - name: namespaces stay apart where OpenShift overwrites the label
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="mountsight", exported_namespace="shop", pod="db-0"}'
        values: 100x20
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", namespace="mountsight", exported_namespace="bank", pod="db-0"}'
        values: 100x20
    alert_rule_test:
      - alertname: MountsightReloadMissed
        eval_time: 6m
        exp_alerts:
          - exp_labels:
              {reason: ReloadMissed, cause: Notified, severity: warning, namespace: mountsight, exported_namespace: shop,
               workload: db, pod: db-0}
            exp_annotations:
              summary: A container has not opened the new version of a key that it read.
              description: >-
                ReloadMissed/Notified in 1 pod(s) of shop/db.
                See: kubectl mountsight status pod/db-0 -n shop
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#reloadmissed
          - exp_labels:
              {reason: ReloadMissed, cause: Notified, severity: warning, namespace: mountsight, exported_namespace: bank,
               workload: db, pod: db-0}
            exp_annotations:
              summary: A container has not opened the new version of a key that it read.
              description: >-
                ReloadMissed/Notified in 1 pod(s) of bank/db.
                See: kubectl mountsight status pod/db-0 -n bank
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#reloadmissed
