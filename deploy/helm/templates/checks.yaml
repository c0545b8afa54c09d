{{- /* What values.schema.json could refuse only with a message that nobody understands. It renders nothing. */}}
{{- $problems := list }}
{{- $kafka := .Values.kafka }}{{ $servers := .Values.servers }}{{ $registry := .Values.schemaRegistry }}
{{- $hasServer := or $servers.replicas .Values.notifier.env }}
{{- $isTls := hasSuffix "SSL" $kafka.securityProtocol }}
{{- $isSasl := hasPrefix "SASL" $kafka.securityProtocol }}
{{- $byToken := and $isSasl (eq $kafka.saslMechanism "OAUTHBEARER") }}
{{- $byPassword := and $isSasl (not $byToken) }}
{{- $security := print $kafka.securityProtocol (ternary (print " with " $kafka.saslMechanism) "" $isSasl) }}
{{- $isHttps := hasPrefix "https://" $servers.url }}

{{- $rules := list
  (list (not (regexMatch "^[a-z][a-z0-9-]{0,42}$" .Release.Name))
    "the release's name must start with a letter, and have no dot and at most 43 characters, as pods are named after it")
  (list (not .Values.image.repository) "image.repository is required: build deploy/Dockerfile, and push it")
  (list (not .Values.policy.text) "policy.text is required: pass --set-file policy.text=policy.yaml")
  (list (not $kafka.bootstrap) "kafka.bootstrap is required")
  (list (and $kafka.ca (not $isTls)) (print "kafka.ca would be ignored under " $security))
  (list (and $kafka.saslExtensions (not $byToken)) (print "kafka.saslExtensions would be ignored under " $security))
  (list (and $hasServer (not $servers.people))
    "servers.people is required: `gate serve add` writes people.yaml. Or set servers.replicas to 0")
  (list (and (not $isHttps) (not (regexMatch `^http://(localhost|127\.0\.0\.1)(:|/|$)` $servers.url)))
    "servers.url must be https unless it is localhost, or people would send their tokens in the clear")
  (list (and .Values.ingress.enabled (not (and $isHttps $servers.replicas)))
    "ingress.enabled needs servers, and servers.url with the https address that people type")
  (list (and $servers.oidc.issuer (not (and $servers.oidc.clientId $servers.oidc.clientSecret $isHttps)))
    "servers.oidc.issuer needs servers.oidc.clientId, servers.oidc.clientSecret and an https servers.url")
  (list (hasPrefix "http://" $servers.oidc.issuer) "servers.oidc.issuer must be https, also inside the cluster")
  (list (and (not $servers.oidc.issuer) (or $servers.oidc.clientId $servers.oidc.clientSecret))
    "servers.oidc would be ignored without its issuer")
  (list (and (not $registry.url) (compact (values $registry)))
    "schemaRegistry would be ignored without its url")
  (list (and (hasPrefix "http://" $registry.url) (or $registry.ca $registry.certificate))
    "schemaRegistry.ca and schemaRegistry.certificate need an https schemaRegistry.url")
  (list (and $registry.userInfo $registry.token) "schemaRegistry takes either userInfo or token")
  (list (and (not .Values.monitors.enabled) (or .Values.monitors.env .Values.monitors.files))
    "monitors.env and monitors.files would be ignored without monitors.enabled; give them to the workers")
  (list (and (not .Values.topics.enabled) .Values.topics.acls) "topics.acls would be ignored without topics.enabled")
}}

{{- /* The name of a file or of a Secret would be taken for its content. */}}
{{- $advice := "pass the file with --set-file, or write {secret: NAME, key: KEY}" }}
{{- $people := $servers.people }}
{{- $rules = append $rules (list (and $people (kindIs "string" $people) (not (regexMatch "[:{]" $people)))
  (print "servers.people is not the text of a people.yaml: " $advice)) }}
{{- $holders := dict "kafka" $kafka "schemaRegistry" $registry }}
{{- range list "workers" "servers" "monitors" "topics" }}{{ $_ := set $holders (print . ".login") (get $.Values .).login }}{{ end }}
{{- range $name, $holder := $holders }}{{ range $key, $it := pick $holder "ca" "certificate" "key" }}
  {{- $rules = append $rules (list (and $it (kindIs "string" $it) (not (contains "-----BEGIN " $it)))
    (printf "%s.%s is not in PEM: %s" $name $key $advice)) }}
{{- end }}{{ end }}

{{- range $name, $runs := dict "workers" true "servers" $hasServer "monitors" .Values.monitors.enabled "topics" .Values.topics.enabled }}
{{- if $runs }}
  {{- $login := (get $.Values $name).login | default dict }}
  {{- range $key, $isUsed := dict "username" $byPassword "password" $byPassword "token" $byToken }}
    {{- $rules = append $rules (list (and $isUsed (not (get $login $key))) (printf "%s.login.%s is required under %s" $name $key $security)) }}
  {{- end }}
  {{- range $key, $isUsed := dict "username" $byPassword "password" $byPassword "token" $byToken "certificate" $isTls }}
    {{- $rules = append $rules (list (and (not $isUsed) (get $login $key)) (printf "%s.login.%s would be ignored under %s" $name $key $security)) }}
  {{- end }}
  {{- $rules = append $rules (list (and (or $login.key $login.keyPassword) (not $login.certificate)) (printf "%s.login has a key, but no certificate" $name)) }}
{{- end }}
{{- end }}

{{- /* Under SASL, a certificate does not say who logs in. */}}
{{- $who := ternary "token" (ternary "username" "certificate" $byPassword) $byToken }}
{{- range $other := list "workers" "topics" }}
  {{- $own := get $servers.login $who }}
  {{- $rules = append $rules (list (and $hasServer $own (deepEqual $own (get (get $.Values $other).login $who)))
    (printf "servers.login must differ from %s.login, or whoever breaks into a server could release anything" $other)) }}
{{- end }}

{{- /* Only under SCRAM is the user's name sure to be the principal's. A part whose roles are left out may have its ACLs already. */}}
{{- if and .Values.topics.acls $byPassword (hasPrefix "SCRAM" $kafka.saslMechanism) }}
  {{- $parts := dict "gate" "workers" "monitor" (ternary "monitors" "workers" .Values.monitors.enabled) }}
  {{- if $hasServer }}{{ $_ := set $parts "server" "servers" }}{{ end }}
  {{- range $role, $name := $parts }}
    {{- $user := (get $.Values $name).login.username }}
    {{- $mentioned := printf "(?m)^(%s)=" (ternary (print "gate|" $role) $role (eq $name "workers")) }}
    {{- if and $user (kindIs "string" $user) (regexMatch $mentioned (join "\n" $.Values.topics.acls)) }}
      {{- $isGiven := or (has (print $role "=" $user) $.Values.topics.acls) (has (print $role "=User:" $user) $.Values.topics.acls) }}
      {{- $rules = append $rules (list (not $isGiven) (printf "topics.acls lacks %s=%s, which the %s need" $role $user $name)) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $own := "^GATE_(BOOTSTRAP|PREFIX|GROUP|HOST|PORT|STATE|POLICY|PEOPLE|WORKERS|LOG_FORMAT|SLOW_MONITORS|CONTENT_DAYS|SECURITY_PROTOCOL|SASL_.*|TLS_.*|OIDC_(ISSUER|CLIENT_.*)|SCHEMA_REGISTRY_(URL|USER_INFO|TOKEN|KEY_PASSWORD|.*_FILE))$" }}
{{- range $name := list "workers" "servers" "notifier" "monitors" }}
  {{- range $variable, $_ := (get $.Values $name).env }}
    {{- $rules = append $rules (list (regexMatch $own $variable) (printf "%s.env.%s is set by the chart; see values.yaml for its value" $name $variable)) }}
    {{- $rules = append $rules (list (and (ne $name "notifier") (regexMatch "^GATE_(SLACK|WEBHOOK|NOTIFY)_" $variable))
      (printf "%s.env.%s belongs in notifier.env, so that each message is sent once" $name $variable)) }}
  {{- end }}
{{- end }}

{{- range $rules }}{{ if first . }}{{ $problems = append $problems (last .) }}{{ end }}{{ end }}
{{- with $problems }}{{ fail (print "\n- " (join "\n- " .)) }}{{ end }}
