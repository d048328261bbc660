# One alert for each workload, object and reason, or node and reason, which still names a pod.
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

  - name: when the named pod goes, the alert stays the same one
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
        eval_time: 25m
        exp_samples:
          - {value: 1, labels: '{pod="web-0"}'}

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
        eval_time: 18m
        exp_samples:
          - {value: 1, labels: '{pod="web-0"}'}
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

  - name: two objects are two alerts, and so are workloads that only the API tells apart
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", pod="proxy-1-x2x4z", pod_owner="daemonset/proxy-1", object="configmap/a", namespace="shop", severity="warning", instance="n1"}'
        values: 100x40
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", pod="proxy-1-x2x4z", pod_owner="daemonset/proxy-1", object="configmap/b", namespace="shop", severity="warning", instance="n1"}'
        values: 100x40
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", pod="proxy-2-x2x4z", pod_owner="daemonset/proxy-2", object="configmap/a", namespace="shop", severity="warning", instance="n1"}'
        values: 100x40
    promql_expr_test:
      - expr: count by (workload, object) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{workload="proxy-1", object="configmap/a"}'}
          - {value: 1, labels: '{workload="proxy-1", object="configmap/b"}'}
          - {value: 1, labels: '{workload="proxy-2", object="configmap/a"}'}

  - name: a stopped kubelet hides what follows on its node alone, and is as grave as that
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="SyncStalled", cause="KubeletDown", severity="warning", instance="n1"}'
        values: 100x40
      - series: 'mountsight_finding_since_timestamp_seconds{reason="VolumeStale", pod="web-0", namespace="shop", severity="warning", instance="n1"}'
        values: 100x40
      - series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialExpiring", cause="NotRenewed", severity="critical", pod="db-0", namespace="shop", instance="n1"}'
        values: 100x40
      - series: 'mountsight_finding_since_timestamp_seconds{reason="WatchLost", pod="db-0", namespace="shop", severity="warning", instance="n1"}'
        values: 100x40
      - series: 'mountsight_finding_since_timestamp_seconds{reason="VolumeStale", pod="api-0", instance="n2", namespace="shop", severity="warning"}'
        values: 100x40
    promql_expr_test:
      - expr: count by (reason, workload, severity) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{reason="SyncStalled", severity="critical"}'}
          - {value: 1, labels: '{reason="WatchLost", workload="db", severity="warning"}'}
          - {value: 1, labels: '{reason="VolumeStale", workload="api", severity="warning"}'}

  - name: a full disk is one alert for the node
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="WriteFailed", cause="ENOSPC", pod="web-0", namespace="shop", severity="warning", instance="n1"}'
        values: 100x40
      - series: 'mountsight_finding_since_timestamp_seconds{reason="WriteFailed", cause="ENOSPC", pod="db-0", namespace="shop", severity="warning", instance="n1"}'
        values: 100x40
      - series: 'mountsight_finding_since_timestamp_seconds{reason="MountDetached", cause="Emptied", severity="critical", pod="db-0", namespace="shop", instance="n1"}'
        values: 100x40
    promql_expr_test:
      - expr: count by (reason, workload, severity) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{reason="WriteFailed", severity="critical"}'}

  - name: what a full disk leaves behind alerts once it has room
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="WriteFailed", cause="ENOSPC", pod="web-0", namespace="shop", severity="warning", instance="n1"}'
        values: 100x9 stale
      - series: 'mountsight_finding_since_timestamp_seconds{reason="WriteFailed", cause="ENOSPC", pod="db-0", namespace="shop", severity="warning", instance="n1"}'
        values: 100x9 stale
      - series: 'mountsight_finding_since_timestamp_seconds{reason="MountDetached", cause="Emptied", severity="critical", pod="db-0", namespace="shop", instance="n1"}'
        values: 100x40
    promql_expr_test:
      - expr: count by (reason, workload) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: '{reason="MountDetached", workload="db"}'}

  - name: used-up inotify limits are one alert for the node
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="WatchFailed", cause="InstanceLimit", pod="web-0", namespace="shop", severity="warning", instance="n1"}'
        values: 100x40
      - series: 'mountsight_finding_since_timestamp_seconds{reason="WatchFailed", cause="InstanceLimit", pod="db-0", namespace="shop", severity="warning", instance="n1"}'
        values: 100x40
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", pod="db-0", namespace="shop", severity="warning", instance="n1"}'
        values: 100x40
      - series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", pod="api-0", namespace="shop", severity="warning", instance="n1"}'
        values: 100x40
    promql_expr_test:
      - expr: count by (reason, workload) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{reason="WatchFailed"}'}
          - {value: 1, labels: '{reason="ReloadMissed", workload="api"}'}

  - name: a finding that becomes critical replaces the warning
    interval: 1m
    input_series:
      - series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialExpiring", pod="web-0", namespace="shop", severity="warning", instance="n1"}'
        values: 100x9 stale
      - series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialExpiring", severity="critical", pod="web-0", namespace="shop", instance="n1"}'
        values: _x10 100x30
    promql_expr_test:
      - expr: count by (severity) (ALERTS{alertstate="firing", reason!=""})
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: '{severity="critical"}'}
