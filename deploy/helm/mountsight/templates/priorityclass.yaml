{{- if include "mountsight.ownPriority" . }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "mountsight.name" . }}
  labels:
    {{- include "mountsight.labels" . | nindent 4 }}
description: Keeps mountsight's agents on a node that is under pressure.
value: {{ int .Values.priorityClass.value }}
preemptionPolicy: Never
{{- end }}
