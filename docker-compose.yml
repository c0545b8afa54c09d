# The whole service on one machine, for trying it out: docker compose up --build
# Only the server has authentication, so every port is published on loopback only.
# deploy/stack.py reads this file, and runs the same services without Docker.
x-gate: &gate
  build: {context: ., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.2.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  topics:
    <<: *gate
    command: [topics, create]
    environment:
      GATE_BOOTSTRAP: kafka:19092
    depends_on:
      kafka: {condition: service_healthy}

  worker:
    <<: *gate
    command: [worker]
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:6066:6066"]
    volumes:
      - ${GATE_POLICY_FILE:-./gate/demo/policy.yaml}:/etc/gate/policy.yaml:ro
      - worker:/var/lib/gate
    environment:
      GATE_BOOTSTRAP: kafka:19092
      GATE_POLICY: /etc/gate/policy.yaml
      GATE_STATE: /var/lib/gate/state
      GATE_HOST: 0.0.0.0
      GATE_LOG_FORMAT: json
      GATE_WORKERS: 127.0.0.1:6066 # for `docker compose exec worker gate status`
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:6066/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 60s
    depends_on:
      topics: {condition: service_completed_successfully}

  # The API and the console. For a token: docker compose exec server gate serve add NAME --role reviewer
  server:
    <<: *gate
    command: [serve, --host, 0.0.0.0, --port, "8066", --url, "http://127.0.0.1:8066"]
    restart: unless-stopped
    ports: ["127.0.0.1:8066:8066"]
    volumes: ["server:/var/lib/gate"]
    environment:
      GATE_BOOTSTRAP: kafka:19092
      GATE_STATE: /var/lib/gate/state
      GATE_PEOPLE: /var/lib/gate/people.yaml
      GATE_WORKERS: worker:6066
      GATE_LOG_FORMAT: json
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8066/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 60s
    depends_on:
      worker: {condition: service_healthy}

  # The gate learns from this. With a policy of your own, leave it out: --scale traffic=0
  traffic:
    <<: *gate
    command: [traffic, --rate, "10", --seconds, "86400"]
    environment:
      GATE_BOOTSTRAP: kafka:19092
      GATE_LOG_FORMAT: json
    depends_on:
      worker: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://127.0.0.1:9090
      - --web.user-assets=/docs # the alerts link to the runbook there
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "./docs:/docs:ro", "prometheus:/prometheus"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./deploy/alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false" # or admin:admin would still work
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/gate.json

volumes:
  kafka:
  worker:
  server:
  prometheus:
  alertmanager:
