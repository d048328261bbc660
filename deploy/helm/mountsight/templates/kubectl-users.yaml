{{- if .Values.kubectlUsers }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "mountsight.metadata" (dict "root" . "suffix" "-kubectl") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # A WebSocket starts with get, and SPDY with create.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # The plugin sends a Secret's digests only to this DaemonSet's pods.
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [{{ include "mountsight.name" . }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "mountsight.metadata" (dict "root" . "suffix" "-kubectl") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "mountsight.name" . }}-kubectl
subjects:
  {{- toYaml .Values.kubectlUsers | nindent 2 }}
{{- end }}
