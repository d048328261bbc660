# The alerts about the agents themselves.
rule_files: [../alerts.yaml]
evaluation_interval: 1m

tests:
  - name: MountsightAgentDown fires
    interval: 1m
    input_series:
      - {series: 'up{job="mountsight", node="n1"}', values: 0x30}
    alert_rule_test:
      - alertname: MountsightAgentDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: mountsight, node: n1}
            exp_annotations:
              summary: An agent cannot be scraped.
              description: Nothing is reported for node n1.
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#agentdown
  - name: MountsightAgentDown stays quiet
    interval: 1m
    input_series:
      - {series: 'up{job="mountsight", node="n1"}', values: 0x10 1x20}
      - {series: 'up{job="other"}', values: 0x30}
    alert_rule_test:
      - {alertname: MountsightAgentDown, eval_time: 16m, exp_alerts: []}
      - {alertname: MountsightAgentDown, eval_time: 25m, exp_alerts: []}

  - name: MountsightAgentsAbsent fires
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x30}
    alert_rule_test:
      - alertname: MountsightAgentsAbsent
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: mountsight}
            exp_annotations:
              summary: Prometheus knows of no agent.
              description: The job mountsight has no target, so no mountsight alert can fire.
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#agentsabsent
  - name: MountsightAgentsAbsent stays quiet
    interval: 1m
    input_series:
      - {series: 'up{job="mountsight"}', values: 0x30}
    alert_rule_test:
      - {alertname: MountsightAgentsAbsent, eval_time: 16m, exp_alerts: []}
      - {alertname: MountsightAgentsAbsent, eval_time: 25m, exp_alerts: []}

  - name: MountsightTracerDegraded fires
    interval: 1m
    input_series:
      - {series: 'mountsight_tracer_degraded{node="n1"}', values: 1x30}
    alert_rule_test:
      - alertname: MountsightTracerDegraded
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: An agent is running without eBPF.
              description: The agent on node n1 cannot see reads, errnos or the kubelet's heartbeat.
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#tracerdegraded
  - name: MountsightTracerDegraded stays quiet
    interval: 1m
    input_series:
      - {series: 'mountsight_tracer_degraded{node="n1"}', values: 0x30}
    alert_rule_test:
      - {alertname: MountsightTracerDegraded, eval_time: 16m, exp_alerts: []}
      - {alertname: MountsightTracerDegraded, eval_time: 25m, exp_alerts: []}

  - name: MountsightEventsLost fires
    interval: 1m
    input_series:
      - {series: 'mountsight_events_dropped_total{node="n1", source="bpf"}', values: 0+5x30}
      - {series: 'mountsight_events_dropped_total{node="n1", source="inotify"}', values: 0+1x30}
    alert_rule_test:
      - alertname: MountsightEventsLost
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: An agent keeps losing events.
              description: The agent on node n1 has been losing events, so some hops there are unknown.
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#eventslost
  - name: MountsightEventsLost stays quiet
    interval: 1m
    input_series:
      - {series: 'mountsight_events_dropped_total{node="n1", source="bpf"}', values: 0 9000x30}
      - {series: 'mountsight_events_dropped_total{node="n1", source="trace"}', values: 0+5x30}
    alert_rule_test:
      - {alertname: MountsightEventsLost, eval_time: 16m, exp_alerts: []}
      - {alertname: MountsightEventsLost, eval_time: 25m, exp_alerts: []}

  - name: MountsightAPIDisconnected fires
    interval: 1m
    input_series:
      - {series: 'mountsight_api_connected{node="n1"}', values: 0x30}
    alert_rule_test:
      - alertname: MountsightAPIDisconnected
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: An agent cannot watch the Kubernetes API.
              description: The agent on node n1 cannot tell whether volumes are up to date.
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#apidisconnected
  - name: MountsightAPIDisconnected stays quiet
    interval: 1m
    input_series:
      - {series: 'mountsight_api_connected{node="n1"}', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: MountsightAPIDisconnected, eval_time: 16m, exp_alerts: []}
      - {alertname: MountsightAPIDisconnected, eval_time: 25m, exp_alerts: []}

  - name: MountsightAgentBlind fires
    interval: 1m
    input_series:
      - {series: 'mountsight_blind{node="n1", what="pods", cause="KubeletRoot", fix="set kubeletRoot"}', values: 1x30}
    alert_rule_test:
      - alertname: MountsightAgentBlind
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, what: pods, cause: KubeletRoot, fix: set kubeletRoot}
            exp_annotations:
              summary: An agent cannot see its node.
              description: "The agent on node n1 cannot see pods. Cause: KubeletRoot. Fix: set kubeletRoot."
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#agentblind
  - name: MountsightAgentBlind stays quiet
    interval: 1m
    input_series:
      - {series: 'mountsight_blind{instance="n1", what="reads", cause="Memlock", fix="set raiseMemlock"}', values: 1x30}
      - {series: 'mountsight_tracer_degraded{instance="n1"}', values: 1x30}
    alert_rule_test:
      - {alertname: MountsightAgentBlind, eval_time: 25m, exp_alerts: []}
      - alertname: MountsightTracerDegraded
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, what: reads, cause: Memlock, fix: set raiseMemlock}
            exp_annotations:
              summary: An agent is running without eBPF.
              description: >-
                The agent on node n1 cannot see reads, errnos or the kubelet's heartbeat. Cause: Memlock. Fix: set raiseMemlock.
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#tracerdegraded

  - name: MountsightCheckpointOld fires
    interval: 1m
    input_series:
      - {series: 'mountsight_checkpoint_timestamp_seconds{instance="stopped"}', values: 100x3 340x3 580x50}
      - {series: 'mountsight_checkpoint_timestamp_seconds{instance="never"}', values: 0x58}
    alert_rule_test:
      - alertname: MountsightCheckpointOld
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: stopped}
            exp_annotations:
              summary: An agent has stopped saving its checkpoint.
              description: The agent on node stopped would forget recent reads and lost watches in a restart.
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#checkpointold
          - exp_labels: {severity: warning, instance: never}
            exp_annotations:
              summary: An agent has stopped saving its checkpoint.
              description: The agent on node never would forget recent reads and lost watches in a restart.
              runbook_url: https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#checkpointold
  - name: MountsightCheckpointOld stays quiet
    interval: 1m
    input_series:
      - series: 'mountsight_checkpoint_timestamp_seconds{instance="idle, with a clock that is a day behind"}'
        values: -86400x3 -86160x3 -85920x3 -85680x3 -85440x3 -85200x3 -84960x3 -84720x3 -84480x3 -84240x3 -84000x3
      - {series: 'mountsight_checkpoint_timestamp_seconds{instance="slow to start"}', values: 0x9 600+60x35}
      - {series: 'mountsight_checkpoint_timestamp_seconds{instance="disk full for 20m"}', values: 0+60x4 300x19 1500+60x20}
      - {series: 'mountsight_checkpoint_timestamp_seconds{instance="removed"}', values: 9x3 stale}
      - {series: 'mountsight_checkpoint_timestamp_seconds{instance="back after 25m"}', values: 9x3 stale _x24 9x2 1900+60x12}
      - {series: 'mountsight_checkpoint_timestamp_seconds{instance="blind"}', values: 0x45}
      - {series: 'mountsight_blind{instance="blind", what="pods"}', values: 1x45}
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertname="MountsightCheckpointOld", alertstate="firing"}[45m])
        eval_time: 43m
        exp_samples: []
