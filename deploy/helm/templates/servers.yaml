{{- define "metagate.server" -}}
  {{- include "metagate.onKafka" . -}}
  {{- include "metagate.file" (list . "GATE_PEOPLE" "people.yaml" .values.people) -}}
  {{- $_ := merge .settings (dict "GATE_OIDC_ISSUER" .values.oidc.issuer "GATE_OIDC_CLIENT_ID" .values.oidc.clientId) -}}
  {{- $_ = set .variables "GATE_OIDC_CLIENT_SECRET" .values.oidc.clientSecret -}}
  {{- $args := list "serve" "--state=/var/lib/gate/state" "--host=0.0.0.0" "--port=8066" (print "--url=" .values.url) -}}
  {{- with .root.Values.kafka.contentDays }}{{ $args = append $args (printf "--content-days=%d" (int .)) }}{{ end -}}
  {{- $_ = set . "args" (concat $args (include "metagate.workerFlags" .root | fromJsonArray) .values.args) -}}
  {{- $_ = set . "port" 8066 -}}
  {{- include "metagate.statefulSet" . -}}
{{- end }}

{{- if .Values.notifier.env }}
{{- $values := deepCopy .Values.servers }}
{{- $_ := set $values "replicas" 1 }}
{{- $_ = set $values "env" (merge (deepCopy .Values.notifier.env) $values.env) }}
{{- include "metagate.server" (dict "root" $ "name" "notifier" "values" $values) }}
{{- end }}

{{- if .Values.servers.replicas }}
{{- $part := dict "root" $ "name" "server" "values" .Values.servers }}
{{- include "metagate.server" $part }}
{{- include "metagate.disruptionBudget" $part }}
---
apiVersion: v1
kind: Service
{{ include "metagate.metadata" $part }}
spec:
  selector: {{- include "metagate.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: 8066, targetPort: http}
{{- end }}

{{- with .Values.ingress }}{{ if .enabled }}
{{- /* The console answers to no other name. */}}
{{- $host := (urlParse $.Values.servers.url).hostname }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "metagate.metadata" (dict "root" $ "name" "server" "annotations" .annotations) }}
spec:
  {{- with .className }}
  ingressClassName: {{ toJson . }}
  {{- end }}
  tls:
    - hosts: [{{ toJson $host }}]
      {{- with .tlsSecret }}
      secretName: {{ toJson . }}
      {{- end }}
  rules:
    - host: {{ toJson $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $.Release.Name }}-server, port: {name: http}}
{{- end }}{{ end }}
