{{/*
A part is one kind of pod. These templates fill the dict that they are given, which starts with
  root    the chart's context
  name    such as "worker"
  values  the part's section of the values
and gains
  settings   variables that are no secret
  variables  variables that are secrets, each as text or as {secret, key}
  files      the same, for the files in /etc/gate
*/}}
{{- define "metagate.part" -}}
  {{- $_ := set . "fullName" (printf "%s-%s" .root.Release.Name .name) -}}
  {{- $_ = set . "settings" dict -}}
  {{- $_ = set . "variables" (deepCopy (.values.env | default dict)) -}}
  {{- $_ = set . "files" (deepCopy (.values.files | default dict)) -}}
{{- end -}}

{{- define "metagate.onKafka" -}}
  {{- include "metagate.part" . -}}
  {{- $kafka := .root.Values.kafka -}}
  {{- $login := .values.login | default dict -}}
  {{- $_ := merge .settings (dict
    "GATE_BOOTSTRAP" $kafka.bootstrap
    "GATE_PREFIX" $kafka.prefix
    "GATE_GROUP" $kafka.group
    "GATE_SECURITY_PROTOCOL" $kafka.securityProtocol
    "GATE_SASL_MECHANISM" (ternary $kafka.saslMechanism "" (hasPrefix "SASL" $kafka.securityProtocol))
    "GATE_SASL_EXTENSIONS" $kafka.saslExtensions) -}}
  {{- $_ = merge .variables (dict
    "GATE_SASL_USERNAME" $login.username
    "GATE_SASL_PASSWORD" $login.password
    "GATE_TLS_KEY_PASSWORD" $login.keyPassword) -}}
  {{- include "metagate.file" (list . "GATE_TLS_CA_FILE" "kafka-ca.crt" $kafka.ca) -}}
  {{- include "metagate.file" (list . "GATE_TLS_CERT_FILE" "kafka.crt" $login.certificate) -}}
  {{- include "metagate.file" (list . "GATE_TLS_KEY_FILE" "kafka.key" $login.key) -}}
  {{- include "metagate.file" (list . "GATE_SASL_TOKEN_FILE" "kafka-token" $login.token) -}}
{{- end -}}

{{/* Gives a part a file, if there is one, and the variable that names it. */}}
{{- define "metagate.file" -}}
  {{- $part := index . 0 }}{{ $variable := index . 1 }}{{ $name := index . 2 -}}
  {{- with index . 3 -}}
    {{- if hasKey $part.files $name -}}
      {{- fail (printf "files: the chart itself writes /etc/gate/%s; choose another name" $name) -}}
    {{- end -}}
    {{- $_ := set $part.files $name . -}}
    {{- $_ = set $part.settings $variable (printf "/etc/gate/%s" $name) -}}
  {{- end -}}
{{- end -}}

{{- define "metagate.withPolicy" -}}
  {{- include "metagate.file" (list . "GATE_POLICY" "policy.yaml" .root.Values.policy.text) -}}
{{- end -}}

{{- define "metagate.workerFlags" -}}
  {{- $flags := list -}}
  {{- range until (int .Values.workers.replicas) -}}
    {{- $flags = append $flags (printf "--worker=%s-worker-%d.%s-worker:6066" $.Release.Name . $.Release.Name) -}}
  {{- end -}}
  {{- toJson $flags -}}
{{- end -}}

{{- define "metagate.selector" -}}
app.kubernetes.io/name: metagate
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name }}
{{- end -}}

{{/* Takes root and name, and perhaps more labels and annotations. */}}
{{- define "metagate.metadata" -}}
{{- $own := include "metagate.selector" . | fromYaml -}}
metadata:
  name: {{ .root.Release.Name }}-{{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{ merge $own (.labels | default dict) | toJson }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end -}}

{{/* The secrets that a part was given as text, in base64. */}}
{{- define "metagate.secretData" -}}
  {{- $data := dict -}}
  {{- range $name, $it := merge (dict) .variables .files -}}
    {{- if and $it (kindIs "string" $it) }}{{ $_ := set $data $name (b64enc $it) }}{{ end -}}
  {{- end -}}
  {{- toJson $data -}}
{{- end -}}

{{- define "metagate.secret" -}}
{{- with include "metagate.secretData" . | fromJson }}
---
apiVersion: v1
kind: Secret
{{ include "metagate.metadata" $ }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "metagate.disruptionBudget" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "metagate.metadata" . }}
spec:
  maxUnavailable: 1
  # While Kafka is down no pod is ready, and that must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "metagate.selector" . | nindent 6 }}
{{- end -}}

{{- define "metagate.statefulSet" }}
{{- include "metagate.secret" . }}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "metagate.metadata" . }}
spec:
  replicas: {{ int .values.replicas }}
  serviceName: {{ .fullName }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "metagate.selector" . | nindent 6 }}
  template: {{- include "metagate.pod" . | nindent 4 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .values.storage.className }}
        storageClassName: {{ toJson . }}
        {{- end }}
        resources:
          requests: {storage: {{ toJson .values.storage.size }}}
{{- end -}}
