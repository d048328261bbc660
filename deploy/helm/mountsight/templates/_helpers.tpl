{{- define "mountsight.name" -}}
{{- if contains .Chart.Name .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-{{ .Chart.Name }}{{ end }}
{{- end }}

{{/* The kubectl plugin finds agents by the name label, so no value changes it. */}}
{{- define "mountsight.labels" -}}
app.kubernetes.io/name: mountsight
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes a dict of root and, optionally, suffix, namespace and labels. */}}
{{- define "mountsight.metadata" -}}
name: {{ include "mountsight.name" .root }}{{ .suffix }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
labels:
  {{- merge (include "mountsight.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 2 }}
{{- end }}

{{- define "mountsight.image" -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag }}{{ end }}
{{- end }}

{{/* Not empty if the chart makes a priority class. An upgrade with --reuse-values lacks the value. */}}
{{- define "mountsight.ownPriority" -}}
{{ if and (not .Values.priorityClassName) (.Values.priorityClass).create }}true{{ end }}
{{- end }}

{{/* Not empty if a node needs SYS_RESOURCE. A node that is itself a container may not have it to give. */}}
{{- define "mountsight.raiseMemlock" -}}
{{- if eq (toString .Values.raiseMemlock) "auto" -}}
{{- range (lookup "v1" "Node" "" "").items -}}
{{- if regexMatch `^(4|5\.([0-9]|10))\.` .status.nodeInfo.kernelVersion }}true{{ end -}}
{{- end -}}
{{- else if .Values.raiseMemlock }}true{{ end -}}
{{- end }}

{{- define "mountsight.capabilities" -}}
{{- if ne .Values.tracer "none" -}}
# Load the tracer and make its maps.
- BPF
# Attach it, and let it read kernel structures.
- PERFMON
{{- if include "mountsight.raiseMemlock" . }}
# Raise its own limit on locked memory, which BPF maps count against before Linux 5.11.
- SYS_RESOURCE
{{- end }}
{{ end -}}
# Read other processes' watches, open files and mounted views in /proc.
- SYS_PTRACE
# Read volume files and /proc/PID/fd of other users.
- DAC_READ_SEARCH
{{- end }}
