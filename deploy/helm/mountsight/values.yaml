image:
  # Required. No image is published: build one with "make image-push".
  repository: ""
  tag: dev
  # "sha256:...". It takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The kubelet's --root-dir, spelled as the kubelet spells it. deploy/platforms has
# values for OpenShift, Bottlerocket, Talos, k3s, k0s and MicroK8s.
kubeletRoot: /var/lib/kubelet

# The node's directory for what the agent remembers across restarts. Empty
# means that it remembers nothing.
stateDir: /var/lib/mountsight

# A second small pod on each node keeps the kernel recording while the agent restarts.
# Without it, a change that arrives during a restart is unknown. It needs stateDir.
keeper:
  enabled: true
  resources:
    requests:
      cpu: 1m
      memory: 8Mi
    limits:
      memory: 32Mi

# auto, fentry, tracepoint or none. With none, BPF and PERFMON are not granted.
tracer: auto
# Grants SYS_RESOURCE, without which the tracer does not load on Linux 5.10. With auto,
# helm install and upgrade look for such a node; helm template and Argo CD cannot.
raiseMemlock: auto

# How long something may be late before it is a finding.
grace:
  rearm: 10s
  reload: 5m
  sync: 3m
  orphan: 2m
  plugin: 3m

configMaps:
  # Watch the ConfigMaps that a node's pods use. Without it the agents ask the API server for
  # none, and "kubectl mountsight" still works. See docs/api-load.md.
  watch: true
secrets:
  # Compare Secret volumes with the API. This lets every agent read every
  # Secret in the cluster.
  compare: false
  # Without that, let "kubectl mountsight" send an agent the digests of a Secret
  # that its user can read. See docs/security.md.
  digests: true
csi:
  # Call NodeGetInfo when a CSI driver appears or restarts.
  probe: false
# Post findings as Events on their pods.
events: false

log:
  level: info
  format: text

# Traces are off until there is an endpoint. Other OTEL_* variables go in extraEnv.
otel:
  endpoint: ""
  # http/protobuf, http/json or grpc
  protocol: http/protobuf

hostNetwork: false
ports:
  # /metrics, /healthz and /readyz, on every address
  metrics: 9753
  # findings and volumes, on 127.0.0.1 only
  api: 9754

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

resources:
  requests:
    # Its share of a saturated node. An idle agent uses a tenth of this.
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi

livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 20
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 3

# For the pod. Unless you set appArmorProfile, it is Unconfined: the runtime's profile
# would hide the host's processes and privileged pods.
podSecurityContext:
  # Kubernetes gives added capabilities to root only.
  runAsUser: 0
  seccompProfile:
    type: RuntimeDefault
  # An ordinary container's type may neither load BPF nor read the kubelet's files.
  seLinuxOptions:
    type: spc_t

openshift:
  # Create a SecurityContextConstraints that admits the agents and nothing else.
  scc: false

tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
# An existing class, such as system-node-critical. It takes the place of priorityClass.
priorityClassName: ""
# The chart's own class keeps the agents from being evicted before ordinary pods.
# It preempts none.
priorityClass:
  create: true
  value: 1000000
podAnnotations: {}
podLabels: {}
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 10%

# RBAC subjects that may use "kubectl mountsight" on these agents, such as
#   - {kind: ServiceAccount, namespace: ci, name: deployer}
kubectlUsers: []

# Needs the Prometheus Operator. kube-prometheus-stack selects by the label
# "release", so put that in labels here and in prometheusRule.
podMonitor:
  enabled: false
  labels: {}
  # Further fields of the endpoint, such as scheme and tlsConfig.
  endpoint:
    interval: 30s

prometheusRule:
  enabled: false
  labels: {}
  # Added to every alert, for routing.
  alertLabels: {}
  # Names of alerts to leave out.
  disabled: []
  # How long a condition must hold, by alert name, such as
  #   MountsightReloadMissed: 15m
  for: {}
  # The job label of the agents' scrapes. The PodMonitor sets it too.
  job: mountsight
  # Where you keep a copy of docs/runbooks.md, if not in the project's repository.
  runbookUrl: ""
  # With this, each alert links its own view of the drill-down dashboard.
  grafanaUrl: ""

# A ConfigMap for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  # Default: the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Admits only scrapes. It has no effect with hostNetwork.
networkPolicy:
  enabled: false
  # NetworkPolicy peers that may scrape. Empty means any.
  from: []
  # Egress rules. Empty leaves egress open; any must cover the API server.
  egress: []
