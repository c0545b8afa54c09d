# docs/guides/kubernetes.md explains these values.
#
# Where a comment says "secret", give either the text itself, which the chart puts into a Secret,
# or {secret: NAME, key: KEY}, which names a key of a Secret that you keep in the same namespace.

image:
  repository: ""   # required: where you pushed the image of deploy/Dockerfile
  tag: ""          # by default, the chart's appVersion
  digest: ""       # sha256:…, in place of the tag
  pullPolicy: IfNotPresent
  pullSecrets: []

policy:
  text: ""         # required: --set-file policy.text=policy.yaml
  # Stop an upgrade unless the policy is the one in force or has a higher revision.
  # Turn it off if you change policies with `gate policy apply`, and this one only starts a new gate.
  mustTakeEffect: true

kafka:
  bootstrap: ""    # required: HOST:PORT, or several with commas between them
  prefix: gate.    # each release on one Kafka cluster needs its own
  group: ""        # the workers' consumer group; by default <prefix>worker. Never change it for a running gate
  securityProtocol: SASL_SSL     # or SSL, SASL_PLAINTEXT, PLAINTEXT
  saslMechanism: SCRAM-SHA-512   # or SCRAM-SHA-256, PLAIN, OAUTHBEARER
  saslExtensions: ""
  ca: null         # secret: the authorities to trust, in PEM; by default, the image's
  contentDays: null   # how long topics and servers keep content; by default, 30

# For the workers. Its other settings, such as GATE_SCHEMA_REGISTRY_FRAME, go in workers.env.
schemaRegistry:
  url: ""          # turns it on
  # The rest are secrets.
  userInfo: null   # USER:PASSWORD
  token: null      # in place of userInfo
  ca: null
  certificate: null
  key: null
  keyPassword: null

# A job that runs `gate topics create` before each install and upgrade.
topics:
  enabled: true
  # Kafka's administrator. Each `login` takes these secrets: username and password, or token for OAUTHBEARER;
  # and certificate, key and keyPassword for a client certificate.
  login: {}
  partitions: null    # by default, that of the existing topics, or else 4
  replication: null   # by default 3, or the number of brokers if fewer
  set: []             # such as receipts:retention.ms=-1
  drop: []            # such as segment.bytes
  acls: []            # for `gate acls apply`, such as gate=gate, monitor=gate and server=gate-server
  # These two also hold for the job that checks the policy.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  pod: {}

workers:
  replicas: 2
  login: {}        # with the roles gate and, unless monitors.enabled, monitor
  env: {}          # more variables, each a secret, such as GATE_BATCH_SIZE: "500"
  files: {}        # more files in /etc/gate, each a secret
  storage: {size: 20Gi, className: null}   # a cache of the changelog; Kubernetes refuses a later change
  resources:
    requests: {cpu: "1", memory: 512Mi}
    limits: {memory: 1Gi}
  pod: {}

servers:
  replicas: 2      # 0 for a gate that is reached through Kafka alone
  url: http://localhost:8066   # what people type. The default is for `kubectl port-forward`
  people: null     # secret, required: people.yaml
  login: {}        # with the role server
  oidc:
    issuer: ""     # turns on single sign-on. Its other settings, such as GATE_OIDC_GROUPS_CLAIM, go in servers.env
    clientId: ""
    clientSecret: null   # secret
  args: []         # such as --rate=500, --waiters=2000, --proxy-header=… and --proxy-address=…
  env: {}
  files: {}        # such as the signing keys that people.yaml names
  storage: {size: 20Gi, className: null}   # an index of the topics
  resources:
    requests: {cpu: "1", memory: 512Mi}
    limits: {memory: 1Gi}
  pod: {}

# Each server that has a webhook's address would send every message. So with any variable here, the chart runs
# one more server, which takes no requests and alone gets them.
notifier:
  env: {}          # each a secret, such as GATE_SLACK_URL

# Slow monitors in pods of their own. Otherwise the workers run them.
monitors:
  enabled: false
  replicas: 2
  login: {}        # with the role monitor
  env: {}          # such as GATE_SCORER_TOKEN
  files: {}
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 4Gi}
  pod: {}

# For every pod. A part's own `pod` takes the same keys, and is merged over these.
pods:
  labels: {}
  annotations: {}
  serviceAccountName: ""
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  volumes: []
  volumeMounts: []
  user: 10001      # the image's; null where the cluster assigns one, as OpenShift does

# For the host of servers.url, which must then be https.
ingress:
  enabled: false
  className: ""
  tlsSecret: ""    # by default, the controller's own certificate
  # A request may wait for 300 s, and an LLM gateway's may have 32 MiB. Tell any other controller the same.
  annotations:
    nginx.ingress.kubernetes.io/proxy-read-timeout: "330"
    nginx.ingress.kubernetes.io/proxy-body-size: 32m

# The workers' port has no authentication, so only the servers, the check of the policy and these peers reach it.
networkPolicy:
  enabled: true
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

# Scraping and alert rules for the Prometheus Operator, and the dashboard for Grafana's sidecar.
monitoring:
  enabled: false
  labels: {}       # what your Prometheus selects by, such as release: kube-prometheus-stack
  runbookUrl: ""   # where you publish docs/reference/runbook.md
  dashboard:
    enabled: true
    labels: {grafana_dashboard: "1"}
