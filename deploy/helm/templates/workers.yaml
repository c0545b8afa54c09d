{{- $part := dict "root" $ "name" "worker" "values" .Values.workers "port" 6066 }}
{{- include "metagate.onKafka" $part }}
{{- include "metagate.withPolicy" $part }}
{{- $registry := .Values.schemaRegistry }}
{{- $_ := set $part.settings "GATE_SCHEMA_REGISTRY_URL" $registry.url }}
{{- $_ = set $part.variables "GATE_SCHEMA_REGISTRY_USER_INFO" $registry.userInfo }}
{{- $_ = set $part.variables "GATE_SCHEMA_REGISTRY_KEY_PASSWORD" $registry.keyPassword }}
{{- include "metagate.file" (list $part "GATE_SCHEMA_REGISTRY_TOKEN_FILE" "registry-token" $registry.token) }}
{{- include "metagate.file" (list $part "GATE_SCHEMA_REGISTRY_CA_FILE" "registry-ca.crt" $registry.ca) }}
{{- include "metagate.file" (list $part "GATE_SCHEMA_REGISTRY_CERT_FILE" "registry.crt" $registry.certificate) }}
{{- include "metagate.file" (list $part "GATE_SCHEMA_REGISTRY_KEY_FILE" "registry.key" $registry.key) }}
{{- $slow := ternary "--no-slow-monitors" "--slow-monitors" .Values.monitors.enabled }}
{{- $_ = set $part "args" (list "worker" "--state=/var/lib/gate/state" "--host=0.0.0.0" "--port=6066" $slow) }}
{{- include "metagate.statefulSet" $part }}
{{- include "metagate.disruptionBudget" $part }}
---
# Gives each worker a name, also while it is not ready, so that a server can ask it why.
apiVersion: v1
kind: Service
{{ include "metagate.metadata" $part }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "metagate.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: 6066, targetPort: http}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "metagate.metadata" $part }}
spec:
  podSelector:
    matchLabels: {{- include "metagate.selector" $part | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 6066, protocol: TCP}
      from:
        {{- range list "server" "notifier" "hook-policy" }}
        - podSelector:
            matchLabels: {{- include "metagate.selector" (dict "root" $ "name" .) | nindent 14 }}
        {{- end }}
        {{- range .Values.networkPolicy.scrapers }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
