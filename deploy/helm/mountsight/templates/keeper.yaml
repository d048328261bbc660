{{- if include "mountsight.hasKeeper" . -}}
{{- $pod := include "mountsight.podSecurity" . | fromYaml -}}
{{- $labels := merge (dict "app.kubernetes.io/name" "mountsight-keeper") (include "mountsight.labels" . | fromYaml) -}}
# Holds each agent's BPF programs while the agent is replaced, so that no event is missed.
# They end with the last of the two, so an uninstall leaves nothing in the kernel.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "mountsight.name" . }}-keeper
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- toYaml $labels | nindent 6 }}
  # A new keeper takes the programs from the old one, which must outlive its start.
  minReadySeconds: 5
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 100%
  template:
    metadata:
      labels:
        {{- merge (deepCopy $labels) .Values.podLabels | toYaml | nindent 8 }}
      {{- with $pod.annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "mountsight.name" . }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- include "mountsight.placement" . | nindent 6 }}
      securityContext:
        {{- toYaml $pod.securityContext | nindent 8 }}
      containers:
        - name: mountsight
          image: {{ include "mountsight.image" .Values.image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [mountsight-keeper, {{ print "/state/" (include "mountsight.stateName" .) | quote }}]
          resources:
            {{- (.Values.keeper).resources | default dict | toYaml | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: state
              mountPath: /state
      volumes:
        - name: state
          hostPath: {path: {{ quote .Values.stateDir }}, type: DirectoryOrCreate}
{{- end }}
