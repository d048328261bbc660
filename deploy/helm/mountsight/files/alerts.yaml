# Code generated from deploy/rules by make generate. DO NOT EDIT.
# Needs Prometheus 2.42 or later, and the scrape labels of docs/monitoring.md.
# OpenShift overwrites namespace with the agent's, and keeps the pod's as exported_namespace.
groups:
  - name: mountsight.findings
    rules:
      # Findings that name a pod, with its workload. The agent knows that from the API.
      # Otherwise it is the pod's name less what a controller adds: -HASH-XXXXX,
      # -NUMBER-XXXXX, -XXXXX or -NUMBER. A name that was cut to 63 characters ends
      # in the five random ones.
      - record: pod:mountsight_finding_since:timestamp_seconds
        expr: |
          label_replace(
            label_replace(
              label_replace(
                mountsight_finding_since_timestamp_seconds{severity!="info", pod!="", reason!~"IgnoreUnknown|QuotaOwnerConflict|QuotaRecordMismatch|QuotaOperationFailed|OrphanedPod|PluginNotRegistered|CSINodeStale"},
                "workload", "$1", "pod", "(.+?)(?:(?:-[4-9bcdf]{6,10}|-[0-9]+)?-[b-df-hj-np-tv-xz24-9]{5}|-[0-9]+)?"
              ),
              "workload", "$1", "pod", "(.{58})[b-df-hj-np-tv-xz24-9]{5}"
            ),
            "workload", "$1", "pod_owner", "(?:deployment|statefulset|daemonset)/(.+)"
          )

      # A cause that is the node's: its kubelet has stopped, or several of its
      # workloads have the same failed write or refused watch.
      - record: node:mountsight_cause:group
        expr: |
          group by (cluster, instance, reason) (mountsight_finding_since_timestamp_seconds{cause="KubeletDown"})
          or group by (cluster, instance, reason) (
            count by (cluster, instance, reason, cause) (
              group by (cluster, instance, reason, cause, namespace, exported_namespace, workload) (
                pod:mountsight_finding_since:timestamp_seconds{reason=~"WriteFailed|WatchFailed"}
              )
            ) > 1
          )

      # What follows from each, with the cause's reason in hidden_by. A fault in a pod's own spec follows from none,
      # and a file that the kubelet does not write is renewed without it.
      - record: pod:mountsight_finding_hidden:timestamp_seconds
        expr: |
          label_replace(
            (
              pod:mountsight_finding_since:timestamp_seconds{reason=~"SyncStalled|VolumeStale|SwapIncomplete|WriteFailed", cause!~"Nested|MissingKey|ImmutableRecreated"}
              or pod:mountsight_finding_since:timestamp_seconds{cause="NotRenewed", object!~"file/.+"}
            ) and on (cluster, instance) node:mountsight_cause:group{reason="SyncStalled"},
            "hidden_by", "SyncStalled", "", ""
          )
          or ignoring (hidden_by) label_replace(
            (
              pod:mountsight_finding_since:timestamp_seconds{reason=~"WriteFailed|SyncStalled|VolumeStale|SwapIncomplete|MountDetached", cause!~"Nested|MissingKey|ImmutableRecreated"}
              or pod:mountsight_finding_since:timestamp_seconds{cause=~"NotRenewed|Emptied", reason!="SourceMissing"}
            ) and on (cluster, instance) node:mountsight_cause:group{reason="WriteFailed"},
            "hidden_by", "WriteFailed", "", ""
          )
          or ignoring (hidden_by) label_replace(
            pod:mountsight_finding_since:timestamp_seconds{reason=~"WatchFailed|WatchLost|ReloadMissed"}
            and on (cluster, instance, namespace, exported_namespace, pod) pod:mountsight_finding_since:timestamp_seconds{reason="WatchFailed"}
            and on (cluster, instance) node:mountsight_cause:group{reason="WatchFailed"},
            "hidden_by", "WatchFailed", "", ""
          )
      - record: pod:mountsight_finding_shown:timestamp_seconds
        expr: |
          pod:mountsight_finding_since:timestamp_seconds
          unless ignoring (hidden_by) pod:mountsight_finding_hidden:timestamp_seconds

      # One series for each workload, object and reason, which counts the pods. It takes
      # its other labels from the worst and oldest finding, and then keeps them, so that
      # the alert stays the same one while pods come and go.
      - record: workload:mountsight_finding_since:worst
        expr: |
          bottomk by (cluster, namespace, exported_namespace, workload, object, reason) (1, pod:mountsight_finding_shown:timestamp_seconds{severity="critical"})
          or on (cluster, namespace, exported_namespace, workload, object, reason)
          bottomk by (cluster, namespace, exported_namespace, workload, object, reason) (1, pod:mountsight_finding_shown:timestamp_seconds)
      - record: workload:mountsight_finding_pods:count
        expr: |
          0 * (
            topk by (cluster, namespace, exported_namespace, workload, object, reason) (1,
              last_over_time(workload:mountsight_finding_pods:count[5m])
              and on (cluster, namespace, exported_namespace, workload, object, reason, severity) workload:mountsight_finding_since:worst
            )
            or on (cluster, namespace, exported_namespace, workload, object, reason) workload:mountsight_finding_since:worst
          )
          + on (cluster, namespace, exported_namespace, workload, object, reason) group_left ()
          count by (cluster, namespace, exported_namespace, workload, object, reason) (
            group by (cluster, namespace, exported_namespace, workload, object, reason, pod) (pod:mountsight_finding_shown:timestamp_seconds)
          )

      # Every other finding belongs to its node, and the same is done for each node
      # and reason. A cause is critical while it hides something that is.
      - record: node:mountsight_finding_since:timestamp_seconds
        expr: |
          mountsight_finding_since_timestamp_seconds{severity!="info", reason=~"IgnoreUnknown|QuotaOwnerConflict|QuotaRecordMismatch|QuotaOperationFailed|OrphanedPod|PluginNotRegistered|CSINodeStale"}
          or mountsight_finding_since_timestamp_seconds{severity!="info", pod=""}
          or label_replace(
            pod:mountsight_finding_since:timestamp_seconds{reason=~"WriteFailed|WatchFailed"}
            and on (cluster, instance, reason) node:mountsight_cause:group,
            "workload", "", "", ""
          )
      - record: node:mountsight_finding_since:worst
        expr: |
          label_replace(
            bottomk by (cluster, instance, reason) (1, node:mountsight_finding_since:timestamp_seconds)
            and on (cluster, instance, reason) label_replace(
              group by (cluster, instance, hidden_by) (pod:mountsight_finding_hidden:timestamp_seconds{severity="critical"}),
              "reason", "$1", "hidden_by", "(.+)"
            ),
            "severity", "critical", "", ""
          )
          or on (cluster, instance, reason) bottomk by (cluster, instance, reason) (1, node:mountsight_finding_since:timestamp_seconds)
      - record: node:mountsight_findings:count
        expr: |
          0 * (
            topk by (cluster, instance, reason) (1,
              last_over_time(node:mountsight_findings:count[5m])
              and on (cluster, instance, reason, severity) node:mountsight_finding_since:worst
            )
            or on (cluster, instance, reason) node:mountsight_finding_since:worst
          )
          + on (cluster, instance, reason) group_left ()
          count by (cluster, instance, reason) (node:mountsight_finding_since:timestamp_seconds)

      # keep_firing_for carries an alert over an agent's restart.
      - alert: MountsightWriteFailed
        expr: workload:mountsight_finding_pods:count{reason="WriteFailed"} or node:mountsight_findings:count{reason="WriteFailed"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: The kubelet failed to write a volume.
          description: >-
            WriteFailed/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#writefailed

      - alert: MountsightSwapIncomplete
        expr: workload:mountsight_finding_pods:count{reason="SwapIncomplete"} or node:mountsight_findings:count{reason="SwapIncomplete"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A volume was left half updated.
          description: >-
            SwapIncomplete/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#swapincomplete

      - alert: MountsightSyncStalled
        expr: workload:mountsight_finding_pods:count{reason="SyncStalled"} or node:mountsight_findings:count{reason="SyncStalled"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: The kubelet has stopped checking a volume.
          description: >-
            SyncStalled/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#syncstalled

      - alert: MountsightVolumeStale
        expr: workload:mountsight_finding_pods:count{reason="VolumeStale"} or node:mountsight_findings:count{reason="VolumeStale"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A change to an API object has not reached the node's disk.
          description: >-
            VolumeStale/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#volumestale

      - alert: MountsightSourceMissing
        expr: workload:mountsight_finding_pods:count{reason="SourceMissing"} or node:mountsight_findings:count{reason="SourceMissing"}
        for: 15m
        keep_firing_for: 15m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A mounted ConfigMap or Secret was deleted.
          description: >-
            SourceMissing/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#sourcemissing

      - alert: MountsightMountDetached
        expr: workload:mountsight_finding_pods:count{reason="MountDetached"} or node:mountsight_findings:count{reason="MountDetached"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A container's mount is no longer the kubelet's directory.
          description: >-
            MountDetached/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#mountdetached

      - alert: MountsightSubPathStale
        expr: workload:mountsight_finding_pods:count{reason="SubPathStale"} or node:mountsight_findings:count{reason="SubPathStale"}
        for: 15m
        keep_firing_for: 15m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A subPath mount differs from its volume.
          description: >-
            SubPathStale/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#subpathstale

      - alert: MountsightCredentialInvalid
        expr: workload:mountsight_finding_pods:count{reason="CredentialInvalid"} or node:mountsight_findings:count{reason="CredentialInvalid"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A good certificate was replaced by one that no program can use.
          description: >-
            CredentialInvalid/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#credentialinvalid

      - alert: MountsightWatchLost
        expr: workload:mountsight_finding_pods:count{reason="WatchLost"} or node:mountsight_findings:count{reason="WatchLost"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: An update ended a process's inotify watch, and it set no new one.
          description: >-
            WatchLost/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#watchlost

      - alert: MountsightWatchIneffective
        expr: workload:mountsight_finding_pods:count{reason="WatchIneffective"} or node:mountsight_findings:count{reason="WatchIneffective"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A process's only watches on a volume can never fire.
          description: >-
            WatchIneffective/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#watchineffective

      - alert: MountsightWatchFailed
        expr: workload:mountsight_finding_pods:count{reason="WatchFailed"} or node:mountsight_findings:count{reason="WatchFailed"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: The kernel refused a process an inotify watch or instance.
          description: >-
            WatchFailed/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#watchfailed

      - alert: MountsightReloadMissed
        expr: workload:mountsight_finding_pods:count{reason="ReloadMissed"} or node:mountsight_findings:count{reason="ReloadMissed"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A container has not opened the new version of a key that it read.
          description: >-
            ReloadMissed/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#reloadmissed

      - alert: MountsightCopyStale
        expr: workload:mountsight_finding_pods:count{reason="CopyStale"} or node:mountsight_findings:count{reason="CopyStale"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A process uses a copy of a key, and has an old one.
          description: >-
            CopyStale/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#copystale

      - alert: MountsightCredentialExpiring
        expr: workload:mountsight_finding_pods:count{reason="CredentialExpiring"} or node:mountsight_findings:count{reason="CredentialExpiring"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: The certificate or token that a container last read is about to end.
          description: >-
            CredentialExpiring/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#credentialexpiring

      - alert: MountsightRestartedOnUpdate
        expr: workload:mountsight_finding_pods:count{reason="RestartedOnUpdate"} or node:mountsight_findings:count{reason="RestartedOnUpdate"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A container ended just after an update of a volume.
          description: >-
            RestartedOnUpdate/{{ $labels.cause }}
            {{ if $labels.workload }}in {{ $value }} pod(s) of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }}{{ with $labels.object }}, for {{ . }}{{ end }}.
            See: kubectl mountsight status {{ if match "^(deployment|statefulset|daemonset)/" (print $labels.pod_owner) }}{{ $labels.pod_owner }}{{ else }}pod/{{ $labels.pod }}{{ end }} -n {{ or $labels.exported_namespace $labels.namespace }}
            {{- else }}on node {{ or $labels.node $labels.instance }}. See: kubectl mountsight status -A{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#restartedonupdate

      - alert: MountsightQuotaOwnerConflict
        expr: node:mountsight_findings:count{reason="QuotaOwnerConflict"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: Owners disagree about a project quota.
          description: >-
            QuotaOwnerConflict/{{ $labels.cause }} on node {{ or $labels.node $labels.instance }}, {{ $value }} finding(s).
            See: kubectl mountsight status -A
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#quotaownerconflict

      - alert: MountsightQuotaRecordMismatch
        expr: node:mountsight_findings:count{reason="QuotaRecordMismatch"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A directory's project ID and the project files disagree.
          description: >-
            QuotaRecordMismatch/{{ $labels.cause }} on node {{ or $labels.node $labels.instance }}, {{ $value }} finding(s).
            See: kubectl mountsight status -A
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#quotarecordmismatch

      - alert: MountsightQuotaOperationFailed
        expr: node:mountsight_findings:count{reason="QuotaOperationFailed"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A quota call for a pod directory failed.
          description: >-
            QuotaOperationFailed/{{ $labels.cause }} on node {{ or $labels.node $labels.instance }}, {{ $value }} finding(s).
            See: kubectl mountsight status -A
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#quotaoperationfailed

      - alert: MountsightOrphanedPod
        expr: node:mountsight_findings:count{reason="OrphanedPod"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: The kubelet cannot remove a dead pod's directory.
          description: >-
            OrphanedPod/{{ $labels.cause }} on node {{ or $labels.node $labels.instance }}, {{ $value }} finding(s).
            See: kubectl mountsight status -A
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#orphanedpod

      - alert: MountsightPluginNotRegistered
        expr: node:mountsight_findings:count{reason="PluginNotRegistered"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A plugin is not registered with the kubelet.
          description: >-
            PluginNotRegistered/{{ $labels.cause }} on node {{ or $labels.node $labels.instance }}, {{ $value }} finding(s).
            See: kubectl mountsight status -A
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#pluginnotregistered

      - alert: MountsightCSINodeStale
        expr: node:mountsight_findings:count{reason="CSINodeStale"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: CSINode differs from what a CSI driver reports.
          description: >-
            CSINodeStale/{{ $labels.cause }} on node {{ or $labels.node $labels.instance }}, {{ $value }} finding(s).
            See: kubectl mountsight status -A
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#csinodestale

      # This comes before MountsightCredentialExpiring, and gives way to it.
      - alert: MountsightStaleCertificate
        expr: |
          min by (cluster, namespace, exported_namespace, workload, object) (
            label_replace(mountsight_certificate_in_use_expiry_timestamp_seconds{stale="true"}, "workload", "$1", "pod_owner", ".*/(.+)")
            unless on (cluster, namespace, exported_namespace, pod, object) mountsight_finding_since_timestamp_seconds{reason=~"CredentialExpiring|CredentialInvalid|SubPathStale|MountDetached"}
          ) - time() < 14 * 86400
        for: 1h
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A certificate was renewed, and a container still has the old one.
          description: >-
            {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.workload }} has an old certificate from {{ $labels.object }}, which ends in
            {{ $value | humanizeDuration }}. See: kubectl mountsight certs --stale -n {{ or $labels.exported_namespace $labels.namespace }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#stalecertificate

  - name: mountsight.agents
    rules:
      - alert: MountsightAgentDown
        expr: up{job="mountsight"} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An agent cannot be scraped.
          description: Nothing is reported for node {{ or $labels.node $labels.instance }}.
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#agentdown

      - alert: MountsightAgentsAbsent
        expr: absent(up{job="mountsight"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Prometheus knows of no agent.
          description: The job {{ $labels.job }} has no target, so no mountsight alert can fire.
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#agentsabsent

      - alert: MountsightTracerDegraded
        expr: mountsight_blind{what="reads"} or on (cluster, instance) mountsight_tracer_degraded == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An agent is running without eBPF.
          description: >-
            The agent on node {{ or $labels.node $labels.instance }} cannot see reads, errnos or the kubelet's heartbeat.
            {{- with $labels.cause }} Cause: {{ . }}. Fix: {{ $labels.fix }}.{{ end }}
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#tracerdegraded

      - alert: MountsightAgentBlind
        expr: mountsight_blind{what!="reads"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An agent cannot see its node.
          description: >-
            The agent on node {{ or $labels.node $labels.instance }} cannot see {{ $labels.what }}.
            Cause: {{ $labels.cause }}. Fix: {{ $labels.fix }}.
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#agentblind

      # One burst is repaired by a scan, and is over before "for" is. Lost spans
      # cost no detection, and a container that forks or writes without end costs only itself.
      - alert: MountsightEventsLost
        expr: sum without (source) (increase(mountsight_events_dropped_total{source!~"trace|busy"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An agent keeps losing events.
          description: The agent on node {{ or $labels.node $labels.instance }} has been losing events, so some hops there are unknown.
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#eventslost

      - alert: MountsightAPIDisconnected
        expr: mountsight_api_connected == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An agent cannot watch the Kubernetes API.
          description: The agent on node {{ or $labels.node $labels.instance }} cannot tell whether volumes are up to date.
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#apidisconnected

      # An idle agent saves every four minutes. This asks whether the time moves, and not how old
      # it is: the node's clock may be wrong, and a new agent starts with 0 or an old checkpoint.
      - alert: MountsightCheckpointOld
        expr: |
          mountsight_checkpoint_timestamp_seconds
          and changes(mountsight_checkpoint_timestamp_seconds[15m]) == 0
          unless on (cluster, instance) mountsight_blind{what="pods"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An agent has stopped saving its checkpoint.
          description: The agent on node {{ or $labels.node $labels.instance }} would forget recent reads and lost watches in a restart.
          runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#checkpointold
