{{- /*
Helm runs these before it changes anything else, so each has a Secret of its own. A job that fails stays a day, for its log.
*/}}
{{- define "metagate.hook" }}
{{- $_ := set . "isJob" true }}
{{- $_ = set . "annotations" (dict
  "helm.sh/hook" "pre-install,pre-upgrade"
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
  "helm.sh/hook-weight" "0") }}
{{- include "metagate.secret" . }}
{{- $_ = set .annotations "helm.sh/hook-weight" .weight }}
---
apiVersion: batch/v1
kind: Job
{{ include "metagate.metadata" . }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 86400
  template: {{- include "metagate.pod" . | nindent 4 }}
{{- end }}

{{- $part := dict "root" $ "name" "hook-policy" "values" (pick .Values.topics "resources" "pod") "weight" "1" }}
{{- include "metagate.part" $part }}
{{- include "metagate.withPolicy" $part }}
{{- $workers := ternary (include "metagate.workerFlags" $ | fromJsonArray) (list) .Values.policy.mustTakeEffect }}
{{- $_ := set $part "args" (concat (list "policy" "check") $workers) }}
{{- /* Every server reads a new people.yaml at once, and one that is broken lets nobody in, not even an agent. */}}
{{- if or .Values.servers.replicas .Values.notifier.env }}
  {{- $_ = merge $part.files (omit .Values.servers.files "policy.yaml") }}
  {{- include "metagate.file" (list $part "GATE_PEOPLE" "people.yaml" .Values.servers.people) }}
  {{- $_ = set $part "args" (append $part.args "--people=/etc/gate/people.yaml") }}
{{- end }}
{{- include "metagate.hook" $part }}

{{- with .Values.topics }}{{ if .enabled }}
{{- $part = dict "root" $ "name" "hook-topics" "values" . "weight" "2" }}
{{- include "metagate.onKafka" $part }}
{{- $create := list "topics" "create" }}
{{- range $flag, $it := dict "partitions" .partitions "replication" .replication "content-days" $.Values.kafka.contentDays }}
  {{- if $it }}{{ $create = append $create (printf "--%s=%d" $flag (int $it)) }}{{ end }}
{{- end }}
{{- range .set }}{{ $create = append $create (print "--set=" .) }}{{ end }}
{{- range .drop }}{{ $create = append $create (print "--drop=" .) }}{{ end }}
{{- if .acls }}
  {{- $_ = merge $part (dict "first" $create "args" (concat (list "acls" "apply") .acls)) }}
{{- else }}
  {{- $_ = set $part "args" $create }}
{{- end }}
{{- include "metagate.hook" $part }}
{{- end }}{{ end }}
