{{- if (.Values.openshift).scc }}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: {{ include "mountsight.name" . }}
  labels:
    {{- include "mountsight.labels" . | nindent 4 }}
users: [{{ printf "system:serviceaccount:%s:%s" .Release.Namespace (include "mountsight.name" .) | quote }}]
allowPrivilegedContainer: false
allowPrivilegeEscalation: false
allowHostPID: true
allowHostIPC: false
allowHostNetwork: {{ .Values.hostNetwork }}
allowHostPorts: {{ .Values.hostNetwork }}
allowHostDirVolumePlugin: true
allowedCapabilities:
  {{- include "mountsight.capabilities" . | nindent 2 }}
readOnlyRootFilesystem: true
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default, unconfined]
volumes: [hostPath, projected, configMap, secret]
{{- end }}
