# As shipped, alerts are grouped and shown, and nothing is sent. Fill in the two receivers.
route:
  receiver: tickets
  group_by: [alertname, agent]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [severity="critical"]
      receiver: on-call
      group_wait: 10s
      repeat_interval: 2h

inhibit_rules:
  # Once an agent is withdrawn, the signs that led to it are no news.
  - source_matchers: [alertname="GateAgentWithdrawn"]
    target_matchers: [alertname=~"GateDriftEvidenceRising|GateEarlyWarning|GateMiscalibrated"]
    equal: [agent]
  - source_matchers: [alertname="GateReviewQueueFull"]
    target_matchers: [alertname="GateReviewQueueFilling"]
    equal: [agent]

receivers:
  - name: on-call
    # pagerduty_configs:
    #   - routing_key_file: /run/secrets/pagerduty-key
  - name: tickets
    # slack_configs:
    #   - api_url_file: /run/secrets/slack-webhook
    #     channel: "#gate"
    #     send_resolved: true
    #     text: "{{ range .Alerts }}{{ .Annotations.summary }} ({{ .Annotations.runbook }})\n{{ end }}"
