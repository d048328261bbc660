# Each reason's alert: a finding that lasts fires it; a short one, or one of
# severity info, does not.
rule_files: [../alerts.yaml]
evaluation_interval: 1m

tests:
  - name: MountsightWriteFailed fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="WriteFailed", cause="ENOSPC", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightWriteFailed", alertstate="firing", reason="WriteFailed", cause="ENOSPC", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightWriteFailed stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="WriteFailed", cause="ENOSPC", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="WriteFailed", cause="ENOSPC", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightWriteFailed, eval_time: 6m, exp_alerts: []}

  - name: MountsightSwapIncomplete fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="SwapIncomplete", cause="KeyLinkMissing", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightSwapIncomplete", alertstate="firing", reason="SwapIncomplete", cause="KeyLinkMissing", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightSwapIncomplete stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="SwapIncomplete", cause="KeyLinkMissing", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="SwapIncomplete", cause="KeyLinkMissing", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightSwapIncomplete, eval_time: 6m, exp_alerts: []}

  - name: MountsightSyncStalled fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="SyncStalled", cause="Unknown", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightSyncStalled", alertstate="firing", reason="SyncStalled", cause="Unknown", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightSyncStalled stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="SyncStalled", cause="Unknown", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="SyncStalled", cause="Unknown", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightSyncStalled, eval_time: 6m, exp_alerts: []}

  - name: MountsightVolumeStale fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="VolumeStale", cause="MissingKey", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightVolumeStale", alertstate="firing", reason="VolumeStale", cause="MissingKey", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightVolumeStale stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="VolumeStale", cause="MissingKey", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="VolumeStale", cause="MissingKey", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightVolumeStale, eval_time: 6m, exp_alerts: []}

  - name: MountsightSourceMissing fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="SourceMissing", cause="Frozen", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightSourceMissing", alertstate="firing", reason="SourceMissing", cause="Frozen", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightSourceMissing stays quiet
    interval: 1m
    input_series:
      - {values: 1x13 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="SourceMissing", cause="Frozen", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="SourceMissing", cause="Frozen", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightSourceMissing, eval_time: 16m, exp_alerts: []}

  - name: MountsightMountDetached fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="MountDetached", cause="Emptied", severity="critical", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightMountDetached", alertstate="firing", reason="MountDetached", cause="Emptied", severity="critical", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightMountDetached stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="MountDetached", cause="Emptied", severity="critical", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="MountDetached", cause="Emptied", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightMountDetached, eval_time: 6m, exp_alerts: []}

  - name: MountsightSubPathStale fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="SubPathStale", cause="Frozen", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightSubPathStale", alertstate="firing", reason="SubPathStale", cause="Frozen", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightSubPathStale stays quiet
    interval: 1m
    input_series:
      - {values: 1x13 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="SubPathStale", cause="Frozen", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="SubPathStale", cause="Frozen", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightSubPathStale, eval_time: 16m, exp_alerts: []}

  - name: MountsightWatchLost fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="WatchLost", cause="NotRearmed", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightWatchLost", alertstate="firing", reason="WatchLost", cause="NotRearmed", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightWatchLost stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="WatchLost", cause="NotRearmed", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="WatchLost", cause="NotRearmed", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightWatchLost, eval_time: 6m, exp_alerts: []}

  - name: MountsightWatchIneffective fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="WatchIneffective", cause="OnKeyLink", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightWatchIneffective", alertstate="firing", reason="WatchIneffective", cause="OnKeyLink", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightWatchIneffective stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="WatchIneffective", cause="OnKeyLink", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="WatchIneffective", cause="OnKeyLink", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightWatchIneffective, eval_time: 6m, exp_alerts: []}

  - name: MountsightWatchFailed fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="WatchFailed", cause="WatchLimit", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightWatchFailed", alertstate="firing", reason="WatchFailed", cause="WatchLimit", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightWatchFailed stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="WatchFailed", cause="WatchLimit", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="WatchFailed", cause="WatchLimit", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightWatchFailed, eval_time: 6m, exp_alerts: []}

  - name: MountsightReloadMissed fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightReloadMissed", alertstate="firing", reason="ReloadMissed", cause="Notified", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightReloadMissed stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="ReloadMissed", cause="Notified", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightReloadMissed, eval_time: 6m, exp_alerts: []}

  - name: MountsightCopyStale fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="CopyStale", cause="NotRead", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightCopyStale", alertstate="firing", reason="CopyStale", cause="NotRead", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightCopyStale stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="CopyStale", cause="NotRead", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="CopyStale", cause="NotRead", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightCopyStale, eval_time: 6m, exp_alerts: []}

  - name: MountsightCredentialExpiring fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialExpiring", cause="NotReloaded", severity="critical", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightCredentialExpiring", alertstate="firing", reason="CredentialExpiring", cause="NotReloaded", severity="critical", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightCredentialExpiring stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialExpiring", cause="NotReloaded", severity="critical", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialExpiring", cause="NotReloaded", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightCredentialExpiring, eval_time: 6m, exp_alerts: []}

  - name: MountsightCredentialInvalid fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialInvalid", cause="KeyMismatch", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightCredentialInvalid", alertstate="firing", reason="CredentialInvalid", cause="KeyMismatch", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightCredentialInvalid stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialInvalid", cause="KeyMismatch", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialInvalid", cause="KeyMismatch", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightCredentialInvalid, eval_time: 6m, exp_alerts: []}

  - name: MountsightQuotaOwnerConflict fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="QuotaOwnerConflict", cause="SharedProjectID", severity="warning", instance="n1"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightQuotaOwnerConflict", alertstate="firing", reason="QuotaOwnerConflict", cause="SharedProjectID", severity="warning", instance="n1"}'}
  - name: MountsightQuotaOwnerConflict stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="QuotaOwnerConflict", cause="SharedProjectID", severity="warning", instance="n1"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="QuotaOwnerConflict", cause="SharedProjectID", severity="info", instance="n2"}'}
    alert_rule_test:
      - {alertname: MountsightQuotaOwnerConflict, eval_time: 6m, exp_alerts: []}

  - name: MountsightQuotaRecordMismatch fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="QuotaRecordMismatch", cause="WrongID", severity="warning", instance="n1"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightQuotaRecordMismatch", alertstate="firing", reason="QuotaRecordMismatch", cause="WrongID", severity="warning", instance="n1"}'}
  - name: MountsightQuotaRecordMismatch stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="QuotaRecordMismatch", cause="WrongID", severity="warning", instance="n1"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="QuotaRecordMismatch", cause="WrongID", severity="info", instance="n2"}'}
    alert_rule_test:
      - {alertname: MountsightQuotaRecordMismatch, eval_time: 6m, exp_alerts: []}

  - name: MountsightQuotaOperationFailed fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="QuotaOperationFailed", cause="EPERM", severity="warning", instance="n1"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightQuotaOperationFailed", alertstate="firing", reason="QuotaOperationFailed", cause="EPERM", severity="warning", instance="n1"}'}
  - name: MountsightQuotaOperationFailed stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="QuotaOperationFailed", cause="EPERM", severity="warning", instance="n1"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="QuotaOperationFailed", cause="EPERM", severity="info", instance="n2"}'}
    alert_rule_test:
      - {alertname: MountsightQuotaOperationFailed, eval_time: 6m, exp_alerts: []}

  - name: MountsightOrphanedPod fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="OrphanedPod", cause="SubPathFile", severity="warning", instance="n1"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightOrphanedPod", alertstate="firing", reason="OrphanedPod", cause="SubPathFile", severity="warning", instance="n1"}'}
  - name: MountsightOrphanedPod stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="OrphanedPod", cause="SubPathFile", severity="warning", instance="n1"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="OrphanedPod", cause="SubPathFile", severity="info", instance="n2"}'}
    alert_rule_test:
      - {alertname: MountsightOrphanedPod, eval_time: 6m, exp_alerts: []}

  - name: MountsightPluginNotRegistered fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="PluginNotRegistered", cause="SocketUnlinked", severity="warning", instance="n1"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightPluginNotRegistered", alertstate="firing", reason="PluginNotRegistered", cause="SocketUnlinked", severity="warning", instance="n1"}'}
  - name: MountsightPluginNotRegistered stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="PluginNotRegistered", cause="SocketUnlinked", severity="warning", instance="n1"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="PluginNotRegistered", cause="SocketUnlinked", severity="info", instance="n2"}'}
    alert_rule_test:
      - {alertname: MountsightPluginNotRegistered, eval_time: 6m, exp_alerts: []}

  - name: MountsightCSINodeStale fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="CSINodeStale", cause="AllocatableCount", severity="warning", instance="n1"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightCSINodeStale", alertstate="firing", reason="CSINodeStale", cause="AllocatableCount", severity="warning", instance="n1"}'}
  - name: MountsightCSINodeStale stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="CSINodeStale", cause="AllocatableCount", severity="warning", instance="n1"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="CSINodeStale", cause="AllocatableCount", severity="info", instance="n2"}'}
    alert_rule_test:
      - {alertname: MountsightCSINodeStale, eval_time: 6m, exp_alerts: []}

  - name: MountsightStaleCertificate fires
    interval: 1m
    input_series:
      - {values: 864000x90, series: 'mountsight_certificate_in_use_expiry_timestamp_seconds{stale="true", namespace="shop", pod_owner="deployment/web", pod="web-a", object="secret/tls"}'}
      - {values: 864000x90, series: 'mountsight_certificate_in_use_expiry_timestamp_seconds{stale="true", namespace="shop", pod_owner="deployment/web", pod="web-b", object="secret/tls"}'}
      - {values: 1x90, series: 'mountsight_finding_since_timestamp_seconds{reason="SubPathStale", severity="info", namespace="shop", pod="web-a", object="configmap/app"}'}
      - {values: 1x90, series: 'mountsight_finding_since_timestamp_seconds{reason="SubPathStale", severity="info", namespace="shop", pod="web-b", object="configmap/app"}'}
    alert_rule_test:
      - alertname: MountsightStaleCertificate
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: web, object: secret/tls}
            exp_annotations:
              summary: A certificate was renewed, and a container still has the old one.
              description: "shop/web has an old certificate from secret/tls, which ends in 9d 22h 55m 0s. See: kubectl mountsight certs --stale -n shop"
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#stalecertificate
  - name: MountsightStaleCertificate stays quiet
    interval: 1m
    input_series:
      - {values: 864000x90, series: 'mountsight_certificate_in_use_expiry_timestamp_seconds{stale="false", namespace="shop", pod="current"}'}
      - {values: 864000x90, series: 'mountsight_certificate_in_use_expiry_timestamp_seconds{stale="accepted", namespace="shop", pod="accepted"}'}
      - {values: 8640000x90, series: 'mountsight_certificate_in_use_expiry_timestamp_seconds{stale="true", namespace="shop", pod="far-off"}'}
      - {values: 864000x90, series: 'mountsight_certificate_in_use_expiry_timestamp_seconds{stale="true", namespace="shop", pod="paged"}'}
      - {values: 1x90, series: 'mountsight_finding_since_timestamp_seconds{reason="CredentialExpiring", severity="warning", namespace="shop", pod="paged"}'}
    alert_rule_test:
      - {alertname: MountsightStaleCertificate, eval_time: 65m, exp_alerts: []}

  - name: MountsightRestartedOnUpdate fires
    interval: 1m
    input_series:
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="RestartedOnUpdate", cause="Looping", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
    promql_expr_test:
      - expr: ALERTS{reason!=""}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="MountsightRestartedOnUpdate", alertstate="firing", reason="RestartedOnUpdate", cause="Looping", severity="warning", instance="n1", namespace="shop", pod="web-0", workload="web"}'}
  - name: MountsightRestartedOnUpdate stays quiet
    interval: 1m
    input_series:
      - {values: 1x3 stale, series: 'mountsight_finding_since_timestamp_seconds{reason="RestartedOnUpdate", cause="Looping", severity="warning", instance="n1", namespace="shop", pod="web-0"}'}
      - {values: 1x20, series: 'mountsight_finding_since_timestamp_seconds{reason="RestartedOnUpdate", cause="Looping", severity="info", instance="n2", namespace="shop", pod="web-0"}'}
    alert_rule_test:
      - {alertname: MountsightRestartedOnUpdate, eval_time: 6m, exp_alerts: []}
