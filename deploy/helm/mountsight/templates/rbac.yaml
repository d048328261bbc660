{{- $name := include "mountsight.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "mountsight.metadata" (dict "root" .) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "mountsight.labels" . | nindent 4 }}
rules:
  # An agent asks only for its node's pods, their namespaces, the objects that they
  # use, and the metadata of ConfigMaps there. RBAC has no way to say so.
  - apiGroups: [""]
    resources: [pods, namespaces{{ if ne (toString (.Values.configMaps).watch) "false" }}, configmaps{{ end }}{{ if .Values.secrets.compare }}, secrets{{ end }}]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  # The kubelet's FailedMount text is evidence for a stale volume.
  - apiGroups: [""]
    resources: [events]
    verbs: [list{{ if .Values.events }}, create{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "mountsight.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ quote .Release.Namespace }}
