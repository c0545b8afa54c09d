{{- if .Values.monitors.enabled }}
{{- $part := dict "root" $ "name" "monitors" "values" .Values.monitors "args" (list "monitors") }}
{{- include "metagate.onKafka" $part }}
{{- include "metagate.withPolicy" $part }}
{{- include "metagate.secret" $part }}
{{- include "metagate.disruptionBudget" $part }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "metagate.metadata" $part }}
spec:
  replicas: {{ int .Values.monitors.replicas }}
  # The process has no port to probe, so an old pod stays until a new one has run for a while.
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "metagate.selector" $part | nindent 6 }}
  template: {{- include "metagate.pod" $part | nindent 4 }}
{{- end }}
