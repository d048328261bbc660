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

{{/* Each install has a directory of its own in stateDir. No namespace has a dot in its name. */}}
{{- define "mountsight.stateName" -}}
{{ .Release.Namespace }}.{{ .Release.Name }}
{{- end }}

{{/* Not empty if there is a keeper. An upgrade with --reuse-values lacks the value. */}}
{{- define "mountsight.hasKeeper" -}}
{{ if and .Values.stateDir (ne .Values.tracer "none") (ne (toString (.Values.keeper).enabled) "false") }}true{{ end }}
{{- end }}

{{/* A pod's securityContext and annotations, as YAML. AppArmor is set in one or the other. */}}
{{- define "mountsight.podSecurity" -}}
{{- $security := deepCopy (.Values.podSecurityContext | default dict) -}}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) -}}
{{- $appArmor := "container.apparmor.security.beta.kubernetes.io/mountsight" -}}
{{- if or $security.appArmorProfile (hasKey $annotations $appArmor) -}}
{{- else if semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version -}}
{{- $_ := set $security "appArmorProfile" (dict "type" "Unconfined") -}}
{{- else -}}
{{- $_ := set $annotations $appArmor "unconfined" -}}
{{- end -}}
{{ dict "securityContext" $security "annotations" $annotations | toYaml }}
{{- end }}

{{/* The fields that put an agent and its keeper on the same nodes. */}}
{{- define "mountsight.placement" -}}
{{- $fields := dict -}}
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "affinity" "tolerations" -}}
{{- with get $.Values $field }}{{ $_ := set $fields $field . }}{{ end -}}
{{- end -}}
{{- if include "mountsight.ownPriority" . }}{{ $_ := set $fields "priorityClassName" (include "mountsight.name" .) }}{{ end -}}
{{- with $fields }}{{ toYaml . }}{{ end -}}
{{- end }}
