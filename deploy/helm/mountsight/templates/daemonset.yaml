{{- $_ := required "set image.repository: no image is published, so build one with 'make image-push IMAGE=REGISTRY/mountsight:TAG'" .Values.image.repository -}}
{{- $kubeletRoot := clean .Values.kubeletRoot -}}
{{- $pod := include "mountsight.podSecurity" . | fromYaml -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "mountsight.metadata" (dict "root" .) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "mountsight.labels" . | nindent 6 }}
  {{- with .Values.updateStrategy }}
  updateStrategy:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  template:
    metadata:
      labels:
        {{- merge (include "mountsight.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with $pod.annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "mountsight.name" . }}
      enableServiceLinks: false
      # The agent looks at other pods' processes.
      hostPID: true
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "mountsight.placement" . | nindent 6 }}
      securityContext:
        {{- toYaml $pod.securityContext | nindent 8 }}
      containers:
        - name: mountsight
          image: {{ include "mountsight.image" .Values.image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - {{ print "--kubelet.root=" $kubeletRoot | quote }}
            - --path.etc=/host/etc
            - --path.logs=/host/var/log/pods
            {{- if .Values.stateDir }}
            - --state.dir=/state
            - {{ print "--state.name=" (include "mountsight.stateName" .) | quote }}
            {{- end }}
            - --web.listen-address=:{{ .Values.ports.metrics }}
            - --api.listen-address=127.0.0.1:{{ .Values.ports.api }}
            - --tracer={{ .Values.tracer }}
            {{- range $name, $value := .Values.grace }}
            - --grace.{{ $name }}={{ $value }}
            {{- end }}
            {{- range $name, $value := .Values.log }}
            - --log.{{ $name }}={{ $value }}
            {{- end }}
            {{- if .Values.secrets.compare }}
            - --secrets.compare
            {{- end }}
            {{- /* An upgrade with --reuse-values has no such value. */}}
            {{- if eq (toString .Values.secrets.digests) "false" }}
            - --secrets.digests=false
            {{- end }}
            {{- if eq (toString (.Values.configMaps).watch) "false" }}
            - --configmaps.watch=false
            {{- end }}
            {{- if .Values.csi.probe }}
            - --csi.probe
            {{- end }}
            {{- if .Values.events }}
            - --events
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- if .Values.otel.endpoint }}
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: {{ quote .Values.otel.endpoint }}
            - name: OTEL_EXPORTER_OTLP_PROTOCOL
              value: {{ quote .Values.otel.protocol }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ .Values.ports.metrics }}
            # On 127.0.0.1 only. The name tells the kubectl plugin where to forward.
            - name: api
              containerPort: {{ .Values.ports.api }}
          {{- range $field := list "livenessProbe" "readinessProbe" "resources" }}
          {{- with get $.Values $field }}
          {{- dict $field . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                {{- include "mountsight.capabilities" . | nindent 16 }}
          volumeMounts:
            # The same path as on the node, because the tracer sees the kubelet's paths.
            # Propagation brings in the tmpfs of each later Secret volume.
            - name: kubelet
              mountPath: {{ quote $kubeletRoot }}
              mountPropagation: HostToContainer
              readOnly: true
            # The whole directory: the kubelet replaces projects and projid by rename.
            - name: etc
              mountPath: /host/etc
              readOnly: true
            # File names in pods/ and containers/ give pod and container names.
            - name: logs
              mountPath: /host/var/log
              readOnly: true
            {{- if .Values.stateDir }}
            - name: state
              mountPath: /state
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: kubelet
          hostPath: {path: {{ quote $kubeletRoot }}, type: Directory}
        - name: etc
          hostPath: {path: /etc, type: Directory}
        - name: logs
          hostPath: {path: /var/log, type: Directory}
        {{- with .Values.stateDir }}
        - name: state
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
