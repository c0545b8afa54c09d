{{/*
The pod of a part, which by now also has
  args   those of `gate`
  first  perhaps the arguments of a `gate` that must succeed before it
  port   perhaps where it serves /healthz and /readyz
*/}}
{{- define "metagate.pod" -}}
{{- $pod := mergeOverwrite (deepCopy .root.Values.pods) (deepCopy (.values.pod | default dict)) -}}
{{- $_ := set . "mounts" ($pod.volumeMounts | default list) -}}
{{- /* A server reads people.yaml anew for each request, so that needs no restart. */ -}}
{{- $read := omit (include "metagate.secretData" . | fromJson) "people.yaml" -}}
{{- $sources := list -}}
{{- range $name, $it := .files }}{{ if $it -}}
  {{- $at := include "metagate.place" (list $ $name $it) | fromJson -}}
  {{- $sources = append $sources (dict "secret" (dict "name" $at.name "items" (list (dict "key" $at.key "path" $name)))) -}}
{{- end }}{{ end -}}
metadata:
  labels: {{ merge (include "metagate.selector" . | fromYaml) ($pod.labels | default dict) | toJson }}
  annotations: {{ merge (dict "checksum/secrets" (toJson $read | sha256sum)) ($pod.annotations | default dict) | toJson }}
spec:
  automountServiceAccountToken: false
  # A Service named "gate" would set GATE_PORT to a URL.
  enableServiceLinks: false
  restartPolicy: {{ .isJob | default false | ternary "Never" "Always" }}
  terminationGracePeriodSeconds: 45
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
    {{- with $pod.user }}
    runAsUser: {{ int . }}
    runAsGroup: {{ int . }}
    fsGroup: {{ int . }}
    fsGroupChangePolicy: OnRootMismatch
    {{- end }}
  {{- range $key := list "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $pod $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- with .root.Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ toJson . }}
    {{- end }}
  {{- end }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - maxSkew: 1
      topologyKey: {{ . }}
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "metagate.selector" $ | nindent 10 }}
    {{- end }}
  {{- with .first }}
  initContainers:
    - name: first
      {{- include "metagate.container" (list $ .) | nindent 6 }}
  {{- end }}
  containers:
    - name: gate
      {{- include "metagate.container" (list . .args) | nindent 6 }}
      {{- with .port }}
      ports:
        - {name: http, containerPort: {{ . }}}
      # /healthz holds through a restore and an outage of Kafka, where a restart would not help.
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      {{- end }}
      {{- if eq .name "server" }}
      # Requests still come until every proxy has heard that the pod is going.
      lifecycle:
        preStop:
          exec: {command: [sleep, "5"]}
      {{- end }}
  volumes:
    - name: tmp
      emptyDir: {sizeLimit: 256Mi}
    {{- if not .values.storage }}
    - name: state
      emptyDir: {}
    {{- end }}
    - name: files
      projected:
        defaultMode: 288 # 0440
        sources: {{ toJson $sources }}
    {{- range $pod.volumes }}
    - {{ toJson . }}
    {{- end }}
{{- end -}}

{{- define "metagate.container" -}}
{{- $part := index . 0 }}{{ $image := $part.root.Values.image -}}
{{- $tag := printf ":%s" ($image.tag | default $part.root.Chart.AppVersion) -}}
image: {{ print $image.repository (empty $image.digest | ternary $tag (print "@" $image.digest)) | toJson }}
imagePullPolicy: {{ $image.pullPolicy }}
args:
  {{- range index . 1 }}
  - {{ include "metagate.literal" . }}
  {{- end }}
env:
  - {name: GATE_LOG_FORMAT, value: json}
  {{- range $name, $it := $part.settings }}{{ if $it }}
  - {name: {{ $name }}, value: {{ include "metagate.literal" $it }}}
  {{- end }}{{ end }}
  {{- range $name, $it := $part.variables }}{{ if $it }}
  - name: {{ toJson $name }}
    valueFrom: {secretKeyRef: {{ include "metagate.place" (list $part $name $it) }}}
  {{- end }}{{ end }}
resources: {{ $part.values.resources | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  - {name: state, mountPath: /var/lib/gate}
  - {name: files, mountPath: /etc/gate, readOnly: true}
  {{- range $part.mounts }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}

{{/* Kubernetes would replace $(NAME) in an argument or a variable. */}}
{{- define "metagate.literal" -}}
  {{- replace "$" "$$" . | toJson -}}
{{- end -}}

{{/* The Secret and the key that hold a part's secret of this name. */}}
{{- define "metagate.place" -}}
  {{- $it := index . 2 -}}
  {{- if kindIs "string" $it -}}
    {{- dict "name" (index . 0).fullName "key" (index . 1) | toJson -}}
  {{- else -}}
    {{- dict "name" $it.secret "key" $it.key | toJson -}}
  {{- end -}}
{{- end -}}
