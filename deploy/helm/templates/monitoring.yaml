{{- /*
The rules and the dashboard are written for one gate. Here each query is narrowed to this release's series,
so that two releases under one Prometheus neither raise nor hide each other's alerts.
*/}}
{{- define "metagate.narrowed" -}}
  {{- $release := (index . 0).Release -}}
  {{- $own := printf "namespace=%q, release=%q" $release.Namespace $release.Name -}}
  {{- $braced := regexReplaceAll `\b(gate_\w+)([^\w{]|$)` (index . 1) "${1}{}${2}" -}}
  {{- regexReplaceAll `\b(gate_\w+|up)\{` $braced (print "${0}" $own ", ") | replace ", }" "}" -}}
{{- end }}

{{- define "metagate.linkedFile" -}}
  {{- $text := (index . 0).Files.Get (index . 1) -}}
  {{- if or (not $text) (hasPrefix "../" $text) -}}
    {{- fail (printf "%s must be a symbolic link into deploy/: clone with core.symlinks=true" (index . 1)) -}}
  {{- end -}}
  {{- $text -}}
{{- end }}

{{- with .Values.monitoring }}{{ if .enabled }}
{{- $monitoring := . }}
{{- $own := dict "namespace" $.Release.Namespace "release" $.Release.Name }}
{{- /* The rules take every target of the job "gate" for a worker. */}}
{{- range $name, $job := dict "worker" "gate" "server" "gate-server" }}
{{- $part := dict "root" $ "name" $name "labels" $monitoring.labels }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "metagate.metadata" $part }}
spec:
  selector:
    matchLabels: {{- include "metagate.selector" $part | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: 15s
      relabelings:
        {{- range $label, $value := merge (dict "job" $job) $own }}
        - {action: replace, targetLabel: {{ $label }}, replacement: {{ toJson $value }}}
        {{- end }}
{{- end }}

{{- $rules := include "metagate.linkedFile" (list $ "files/alerts.yml") | fromYaml }}
{{- range $rules.groups }}{{ range .rules }}
  {{- $_ := set . "expr" (include "metagate.narrowed" (list $ .expr)) }}
  {{- $_ = merge .labels $own }}
  {{- if $monitoring.runbookUrl }}
    {{- $_ = set .annotations "runbook" (print $monitoring.runbookUrl (regexFind "#.*" .annotations.runbook)) }}
  {{- end }}
{{- end }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "metagate.metadata" (dict "root" $ "name" "alerts" "labels" .labels) }}
spec: {{- toYaml $rules | nindent 2 }}

{{- if .dashboard.enabled }}
{{- $dashboard := include "metagate.linkedFile" (list $ "files/dashboard.json") | mustFromJson }}
{{- $which := printf "%s/%s" $.Release.Namespace $.Release.Name }}
{{- $uid := printf "metagate-%s" (sha256sum $which | trunc 12) }}
{{- $_ := set $dashboard "uid" $uid }}
{{- $_ = set $dashboard "title" (printf "metagate (%s)" $which) }}
{{- range $dashboard.panels }}{{ range .targets }}
  {{- $_ = set . "expr" (include "metagate.narrowed" (list $ .expr)) }}
{{- end }}{{ end }}
{{- range $dashboard.templating.list }}
  {{- $_ = set . "query" (include "metagate.narrowed" (list $ .query)) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "metagate.metadata" (dict "root" $ "name" "dashboard" "labels" .dashboard.labels) }}
data:
  {{ $uid }}.json: {{ toJson $dashboard | toJson }}
{{- end }}
{{- end }}{{ end }}
