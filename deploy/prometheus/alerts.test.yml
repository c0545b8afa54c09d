# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a withdrawal fires at once, outlasts a move to another worker, and ends when lifted
    interval: 1m
    input_series:
      - series: 'gate_withdrawn{instance="a", agent="bot", model="m", cause="dead_signal"}'
        values: _x2 1x3 stale
      - series: 'gate_withdrawn{instance="b", agent="bot", model="m", cause="dead_signal"}'
        values: _x7 1x3 stale
    alert_rule_test:
      - {alertname: GateAgentWithdrawn, eval_time: 1m, exp_alerts: []}
      - alertname: GateAgentWithdrawn
        eval_time: 2m
        exp_alerts:
          - exp_labels: {agent: bot, model: m, cause: dead_signal, severity: critical}
            exp_annotations:
              summary: "bot has lost the automatic answer (dead_signal): model m, family (all)"
              runbook: "/user/reference/runbook.md#gateagentwithdrawn"
      - alertname: GateAgentWithdrawn
        eval_time: 6m
        exp_alerts:
          - exp_labels: {agent: bot, model: m, cause: dead_signal, severity: critical}
            exp_annotations:
              summary: "bot has lost the automatic answer (dead_signal): model m, family (all)"
              runbook: "/user/reference/runbook.md#gateagentwithdrawn"
      - {alertname: GateAgentWithdrawn, eval_time: 14m, exp_alerts: []}

  - name: a planned withdrawal is a notice, and one that a new model inherits from it pages
    interval: 1m
    input_series:
      - series: 'gate_withdrawn{agent="bot", model="canary", cause="operator", hold="h-1"}'
        values: _x2 1x9
      - series: 'gate_withdrawn{agent="bot", model="next", cause="operator", hold="h-2", inherited_from="canary"}'
        values: _x6 1x5
    alert_rule_test:
      - {alertname: GateWithdrawnByOperator, eval_time: 1m, exp_alerts: []}
      - {alertname: GateAgentWithdrawn, eval_time: 4m, exp_alerts: []}
      - alertname: GateWithdrawnByOperator
        eval_time: 8m
        exp_alerts:
          - exp_labels: {agent: bot, model: canary, hold: h-1, severity: info}
            exp_annotations:
              summary: "An operator has withdrawn bot: model canary, family (all)"
              runbook: "/user/reference/runbook.md#gatewithdrawnbyoperator"
      - alertname: GateAgentWithdrawn
        eval_time: 8m
        exp_alerts:
          - exp_labels: {agent: bot, model: next, cause: operator, hold: h-2, severity: critical}
            exp_annotations:
              summary: "bot has lost the automatic answer (operator): model next, family (all)"
              runbook: "/user/reference/runbook.md#gateagentwithdrawn"

  - name: a worse model alerts for hours, until its own hold ends
    interval: 1m
    input_series:
      - {series: 'gate_awaits_acceptance{agent="bot", model="m", hold="h-1"}', values: _x2 1x240 stale}
      - {series: 'gate_accuracy_fell{agent="bot", model="m", hold="h-2"}', values: _x2 1x250 stale}
    alert_rule_test:
      - {alertname: GateAwaitsAcceptance, eval_time: 1m, exp_alerts: []}
      - {alertname: GateAccuracyFell, eval_time: 1m, exp_alerts: []}
      - alertname: GateAwaitsAcceptance
        eval_time: 3h
        exp_alerts:
          - exp_labels: {agent: bot, model: m, hold: h-1, severity: warning}
            exp_annotations:
              summary: "bot on m is not as good as before. Roll it back, or accept the new level by ending the hold h-1"
              runbook: "/user/reference/runbook.md#gateawaitsacceptance"
      - {alertname: GateAwaitsAcceptance, eval_time: 248m, exp_alerts: []}
      - alertname: GateAccuracyFell
        eval_time: 248m
        exp_alerts:
          - exp_labels: {agent: bot, model: m, hold: h-2, severity: critical}
            exp_annotations:
              summary: "bot on m is right less often than it was. Roll it back, or accept the new level by ending the hold h-2"
              runbook: "/user/reference/runbook.md#gateaccuracyfell"
      - {alertname: GateAccuracyFell, eval_time: 258m, exp_alerts: []}

  - name: trouble in shadow mode is a warning, and pages once the agent is switched on
    interval: 1m
    input_series:
      - {series: 'gate_shadow{agent="bot"}', values: 1x6 0x6}
      - {series: 'gate_withdrawn{agent="bot", cause="outcomes_silent", hold="h-1"}', values: _x2 1x11}
      - {series: 'gate_error_cap_standing{agent="bot", standing="above"}', values: _x2 1x11}
    alert_rule_test:
      - {alertname: GateNotReadyToSwitchOn, eval_time: 1m, exp_alerts: []}
      - {alertname: GateAgentWithdrawn, eval_time: 5m, exp_alerts: []}
      - {alertname: GateErrorAboveCap, eval_time: 5m, exp_alerts: []}
      - alertname: GateNotReadyToSwitchOn
        eval_time: 5m
        exp_alerts:
          - exp_labels: {agent: bot, severity: warning}
            exp_annotations:
              summary: "bot is in shadow mode. If it were live, it would be withdrawn or above its cap"
              runbook: "/user/reference/runbook.md#gatenotreadytoswitchon"
      - {alertname: GateNotReadyToSwitchOn, eval_time: 11m, exp_alerts: []}
      - alertname: GateAgentWithdrawn
        eval_time: 11m
        exp_alerts:
          - exp_labels: {agent: bot, cause: outcomes_silent, hold: h-1, severity: critical}
            exp_annotations:
              summary: "bot has lost the automatic answer (outcomes_silent): model (all), family (all)"
              runbook: "/user/reference/runbook.md#gateagentwithdrawn"

  - name: a sure and lasting loss is a notice, and a saving that is only in doubt is none
    interval: 1m
    input_series:
      - {series: 'gate_window_saving{agent="bot", model="m", bound="high"}', values: -3x365}
      - {series: 'gate_window_saving{agent="bot", model="unsure", bound="estimate"}', values: -3x365}
      - {series: 'gate_window_saving{agent="bot", model="unsure", bound="high"}', values: 4x365}
    alert_rule_test:
      - {alertname: GateCostsMoreThanItSaves, eval_time: 5h, exp_alerts: []}
      - alertname: GateCostsMoreThanItSaves
        eval_time: 362m
        exp_alerts:
          - exp_labels: {agent: bot, model: m, severity: info}
            exp_annotations:
              summary: "For bot on m, the gate costs more than the errors that it stops"
              runbook: "/user/reference/runbook.md#gatecostsmorethanitsaves"

  - name: a route that nobody serves is named until work comes back
    interval: 1m
    input_series:
      - {series: 'gate_route_unserved{agent="bot", route="retrieve"}', values: 0x2 1x5 0x5}
      - {series: 'gate_route_unserved{agent="bot", route="human"}', values: 0x15}
    alert_rule_test:
      - {alertname: GateRouteUnserved, eval_time: 1m, exp_alerts: []}
      - alertname: GateRouteUnserved
        eval_time: 5m
        exp_alerts:
          - exp_labels: {agent: bot, route: retrieve, severity: warning}
            exp_annotations:
              summary: "Nobody serves the route retrieve for bot"
              runbook: "/user/reference/runbook.md#gaterouteunserved"
      - {alertname: GateRouteUnserved, eval_time: 13m, exp_alerts: []}

  - name: one release with an unknown effect fires
    interval: 1m
    input_series:
      - {series: 'gate_alerts_total{agent="bot", event="warning", cause="effect_unknown"}', values: 0x4 1x30}
    alert_rule_test:
      - {alertname: GateEffectUnknown, eval_time: 3m, exp_alerts: []}
      - alertname: GateEffectUnknown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {agent: bot, severity: warning}
            exp_annotations:
              summary: "Nobody knows whether a released action of bot ran"
              runbook: "/user/reference/runbook.md#gateeffectunknown"

  - name: a suspension fires until it is lifted
    interval: 1m
    input_series:
      - series: 'gate_route_suspended{agent="bot", route="verify", cause="operator"}'
        values: _x2 1x3 stale
    alert_rule_test:
      - {alertname: GateRouteSuspended, eval_time: 1m, exp_alerts: []}
      - alertname: GateRouteSuspended
        eval_time: 3m
        exp_alerts:
          - exp_labels: {agent: bot, route: verify, cause: operator, severity: warning}
            exp_annotations:
              summary: "verify is suspended for bot (operator)"
              runbook: "/user/reference/runbook.md#gateroutesuspended"
      - {alertname: GateRouteSuspended, eval_time: 9m, exp_alerts: []}

  - name: a new warning fires, and old ones that come with a restored partition do not
    interval: 1m
    input_series:
      - {series: 'gate_warnings_total{agent="bot"}', values: 0x4 1x30}
      - {series: 'gate_warnings_total{agent="restored"}', values: _x3 7x30}
    alert_rule_test:
      - {alertname: GateEarlyWarning, eval_time: 4m, exp_alerts: []}
      - alertname: GateEarlyWarning
        eval_time: 6m
        exp_alerts:
          - exp_labels: {agent: bot, severity: info}
            exp_annotations:
              summary: "bot behaves differently, so the gate asks for more audits"
              runbook: "/user/reference/runbook.md#gateearlywarning"
      - {alertname: GateEarlyWarning, eval_time: 25m, exp_alerts: []}

  - name: GateErrorAboveCap fires
    interval: 1m
    input_series:
      - {series: 'gate_error_cap_standing{agent="bot", standing="above"}', values: _x5 1x10}
    alert_rule_test:
      - {alertname: GateErrorAboveCap, eval_time: 3m, exp_alerts: []}
      - alertname: GateErrorAboveCap
        eval_time: 7m
        exp_alerts:
          - exp_labels: {agent: bot, severity: critical}
            exp_annotations:
              summary: "Audits find more errors in the automatic answers of bot than max_error allows"
              runbook: "/user/reference/runbook.md#gateerrorabovecap"

  - name: GateErrorCapUnvouched fires
    interval: 1m
    input_series:
      - {series: 'gate_error_cap_standing{agent="bot", standing="too_few_audits"}', values: 1x1500}
    alert_rule_test:
      - {alertname: GateErrorCapUnvouched, eval_time: 23h, exp_alerts: []}
      - alertname: GateErrorCapUnvouched
        eval_time: 1450m
        exp_alerts:
          - exp_labels: {agent: bot, severity: info}
            exp_annotations:
              summary: "Too few audits of bot have come to vouch for max_error"
              runbook: "/user/reference/runbook.md#gateerrorcapunvouched"

  - name: GateJudgeChanged fires
    interval: 1m
    input_series:
      - {series: 'gate_alerts_total{agent="bot", event="warning", cause="judge_changed"}', values: 0x5 1x10}
    alert_rule_test:
      - {alertname: GateJudgeChanged, eval_time: 4m, exp_alerts: []}
      - alertname: GateJudgeChanged
        eval_time: 8m
        exp_alerts:
          - exp_labels: {agent: bot, severity: warning}
            exp_annotations:
              summary: "A judge of bot no longer agrees with people as it did"
              runbook: "/user/reference/runbook.md#gatejudgechanged"

  - name: drift evidence fires when it stays high, and not on a spike
    interval: 1m
    input_series:
      - {series: 'gate_drift_threshold{agent="bot"}', values: 1000x30}
      - {series: 'gate_drift_evidence{agent="bot", model="m"}', values: 300x30}
      - {series: 'gate_drift_evidence{agent="bot", model="spike"}', values: 10x8 900x3 10x20}
    alert_rule_test:
      - {alertname: GateDriftEvidenceRising, eval_time: 5m, exp_alerts: []}
      - alertname: GateDriftEvidenceRising
        eval_time: 11m
        exp_alerts:
          - exp_labels: {agent: bot, model: m, severity: info}
            exp_annotations:
              summary: "bot on m is nearing a withdrawal"
              runbook: "/user/reference/runbook.md#gatedriftevidencerising"

  - name: calibration error fires only on enough labels
    interval: 1m
    input_series:
      - {series: 'gate_calibration_error{agent="bot", model="m", family="faq"}', values: 0.2x70}
      - {series: 'gate_labels_total{agent="bot", model="m", family="faq"}', values: 500x70}
      - {series: 'gate_calibration_error{agent="bot", model="m", family="new"}', values: 0.4x70}
      - {series: 'gate_labels_total{agent="bot", model="m", family="new"}', values: 40x70}
      - {series: 'gate_calibration_error{agent="bot", model="m", family="fine"}', values: 0.04x70}
      - {series: 'gate_labels_total{agent="bot", model="m", family="fine"}', values: 500x70}
    alert_rule_test:
      - {alertname: GateMiscalibrated, eval_time: 30m, exp_alerts: []}
      - alertname: GateMiscalibrated
        eval_time: 65m
        exp_alerts:
          - exp_labels: {agent: bot, model: m, family: faq, severity: warning}
            exp_annotations:
              summary: "The gate's probabilities for bot in faq are off"
              runbook: "/user/reference/runbook.md#gatemiscalibrated"

  - name: unanswered audits fire until an outcome comes
    interval: 1m
    input_series:
      - {series: 'gate_outcomes_silent{agent="bot"}', values: 0x4 1x4 0x10}
    alert_rule_test:
      - {alertname: GateOutcomesStopped, eval_time: 4m, exp_alerts: []}
      - alertname: GateOutcomesStopped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {agent: bot, severity: warning}
            exp_annotations:
              summary: "No outcomes arrive for bot, so the gate cannot see drift"
              runbook: "/user/reference/runbook.md#gateoutcomesstopped"
      - {alertname: GateOutcomesStopped, eval_time: 14m, exp_alerts: []}

  - name: days without an outcome fire for a busy agent, and not for an idle one
    interval: 1m
    input_series:
      - {series: 'gate_last_outcome_timestamp_seconds{agent="bot"}', values: -258600x20}
      - {series: 'gate_proposals_total{agent="bot"}', values: 0+500x20}
      - {series: 'gate_last_outcome_timestamp_seconds{agent="idle"}', values: -258600x20}
      - {series: 'gate_proposals_total{agent="idle"}', values: 9000x20}
    alert_rule_test:
      - {alertname: GateOutcomesStopped, eval_time: 8m, exp_alerts: []}
      - alertname: GateOutcomesStopped
        eval_time: 12m
        exp_alerts:
          - exp_labels: {agent: bot, severity: warning}
            exp_annotations:
              summary: "No outcomes arrive for bot, so the gate cannot see drift"
              runbook: "/user/reference/runbook.md#gateoutcomesstopped"

  - name: a queue fires when it stays above 80%
    interval: 1m
    input_series:
      - {series: 'gate_review_queue_capacity{agent="bot"}', values: 100x30}
      - {series: 'gate_review_queue_capacity{agent="no-people"}', values: 0x30}
      - {series: 'gate_review_queue_depth{agent="no-people"}', values: 0x30}
      - {series: 'gate_review_queue_depth{agent="bot"}', values: 80x9 81x20}
    alert_rule_test:
      - {alertname: GateReviewQueueFilling, eval_time: 9m, exp_alerts: []}
      - alertname: GateReviewQueueFilling
        eval_time: 16m
        exp_alerts:
          - exp_labels: {agent: bot, severity: warning}
            exp_annotations:
              summary: "The review queue of bot is over 80% full"
              runbook: "/user/reference/runbook.md#gatereviewqueuefilling"

  - name: a full queue fires through a dip, and an agent without a queue never does
    interval: 1m
    input_series:
      - {series: 'gate_review_queue_capacity{agent="bot"}', values: 100x30}
      - {series: 'gate_review_queue_capacity{agent="no-people"}', values: 0x30}
      - {series: 'gate_review_queue_depth{agent="no-people"}', values: 0x30}
      - {series: 'gate_review_queue_depth{agent="bot"}', values: 99x4 100 99 100 50x10}
    alert_rule_test:
      - {alertname: GateReviewQueueFull, eval_time: 4m, exp_alerts: []}
      - alertname: GateReviewQueueFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {agent: bot, severity: critical}
            exp_annotations:
              summary: "The review queue of bot is full, and the overflow is declined"
              runbook: "/user/reference/runbook.md#gatereviewqueuefull"
      - {alertname: GateReviewQueueFull, eval_time: 12m, exp_alerts: []}

  - name: a review fires after four hours
    interval: 1m
    input_series:
      - {series: 'gate_review_oldest_timestamp_seconds{agent="bot"}', values: -13800x30}
    alert_rule_test:
      - {alertname: GateReviewsWaiting, eval_time: 10m, exp_alerts: []}
      - alertname: GateReviewsWaiting
        eval_time: 17m
        exp_alerts:
          - exp_labels: {agent: bot, severity: warning}
            exp_annotations:
              summary: "A review for bot has waited over four hours"
              runbook: "/user/reference/runbook.md#gatereviewswaiting"

  - name: time-outs fire as a share of the endings
    interval: 1m
    input_series:
      - {series: 'gate_decisions_total{agent="bot", route="answer", reason="x"}', values: 0+90x30}
      - {series: 'gate_decisions_total{agent="bot", route="verify", reason="x"}', values: 0+900x30}
      - {series: 'gate_decisions_total{agent="bot", route="declined", reason="expired"}', values: 0+10x30}
      - {series: 'gate_decisions_total{agent="calm", route="answer", reason="x"}', values: 0+990x30}
      - {series: 'gate_decisions_total{agent="calm", route="declined", reason="expired"}', values: 0+10x30}
    alert_rule_test:
      - {alertname: GateCasesExpiring, eval_time: 5m, exp_alerts: []}
      - alertname: GateCasesExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {agent: bot, severity: warning}
            exp_annotations:
              summary: "Over 5% of the proposals of bot end in a time-out"
              runbook: "/user/reference/runbook.md#gatecasesexpiring"

  - name: a monitor's failure fires on a series that is born at 1, and on a later rise
    interval: 1m
    input_series:
      - {series: 'gate_monitor_failures_total{monitor="judge"}', values: _x3 1x26 2x5}
      - {series: 'gate_monitor_failures_total{monitor="calm"}', values: 0x40}
    alert_rule_test:
      - {alertname: GateMonitorFailing, eval_time: 2m, exp_alerts: []}
      - alertname: GateMonitorFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {monitor: judge, severity: warning}
            exp_annotations:
              summary: "The monitor judge has failed"
              runbook: "/user/reference/runbook.md#gatemonitorfailing"
      - {alertname: GateMonitorFailing, eval_time: 25m, exp_alerts: []}
      - alertname: GateMonitorFailing
        eval_time: 31m
        exp_alerts:
          - exp_labels: {monitor: judge, severity: warning}
            exp_annotations:
              summary: "The monitor judge has failed"
              runbook: "/user/reference/runbook.md#gatemonitorfailing"

  - name: a dead letter fires on a series that is born at 1, and on a later rise
    interval: 1m
    input_series:
      - {series: 'gate_dead_letters_total{topic="reviews"}', values: _x3 1x26 2x5}
      - {series: 'gate_dead_letters_total{topic="calm"}', values: 0x40}
    alert_rule_test:
      - {alertname: GateDeadLetters, eval_time: 2m, exp_alerts: []}
      - alertname: GateDeadLetters
        eval_time: 3m
        exp_alerts:
          - exp_labels: {topic: reviews, severity: warning}
            exp_annotations:
              summary: "The gate has refused records on reviews"
              runbook: "/user/reference/runbook.md#gatedeadletters"
      - {alertname: GateDeadLetters, eval_time: 25m, exp_alerts: []}
      - alertname: GateDeadLetters
        eval_time: 31m
        exp_alerts:
          - exp_labels: {topic: reviews, severity: warning}
            exp_annotations:
              summary: "The gate has refused records on reviews"
              runbook: "/user/reference/runbook.md#gatedeadletters"

  - name: a retention gap fires on a series that is born at 1, and on a later rise
    interval: 1m
    input_series:
      - {series: 'gate_retention_gaps_total{topic="proposals"}', values: _x3 1x26 2x5}
      - {series: 'gate_retention_gaps_total{topic="calm"}', values: 0x40}
    alert_rule_test:
      - {alertname: GateRetentionGap, eval_time: 2m, exp_alerts: []}
      - alertname: GateRetentionGap
        eval_time: 3m
        exp_alerts:
          - exp_labels: {topic: proposals, severity: critical}
            exp_annotations:
              summary: "Kafka deleted records on proposals before the gate had read them"
              runbook: "/user/reference/runbook.md#gateretentiongap"
      - {alertname: GateRetentionGap, eval_time: 25m, exp_alerts: []}
      - alertname: GateRetentionGap
        eval_time: 31m
        exp_alerts:
          - exp_labels: {topic: proposals, severity: critical}
            exp_annotations:
              summary: "Kafka deleted records on proposals before the gate had read them"
              runbook: "/user/reference/runbook.md#gateretentiongap"

  - name: a rewound input fires, also on a worker that has just started
    interval: 1m
    input_series:
      - {series: 'gate_input_rewinds_total{topic="proposals"}', values: _x3 1x30}
      - {series: 'gate_input_rewinds_total{topic="calm"}', values: 0x40}
    alert_rule_test:
      - {alertname: GateInputRewound, eval_time: 2m, exp_alerts: []}
      - alertname: GateInputRewound
        eval_time: 3m
        exp_alerts:
          - exp_labels: {topic: proposals, severity: critical}
            exp_annotations:
              summary: "proposals has lost its newest records, or was made again"
              runbook: "/user/reference/runbook.md#gateinputrewound"
      - {alertname: GateInputRewound, eval_time: 25m, exp_alerts: []}

  - name: a worker that stays down fires, and a restart does not
    interval: 1m
    input_series:
      - {series: 'up{job="gate", instance="a"}', values: 1 1 0 1 1 0x10}
      - {series: 'up{job="gate", instance="b"}', values: 1x20}
    alert_rule_test:
      - {alertname: GateWorkerDown, eval_time: 2m, exp_alerts: []}
      - {alertname: GateWorkerDown, eval_time: 4m, exp_alerts: []}
      - alertname: GateWorkerDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: gate, severity: critical}
            exp_annotations:
              summary: "A gate worker cannot be scraped"
              runbook: "/user/reference/runbook.md#gateworkerdown"

  - name: no worker at all fires
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x10}
    alert_rule_test:
      - alertname: GateWorkerDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: gate, severity: critical}
            exp_annotations:
              summary: "A gate worker cannot be scraped"
              runbook: "/user/reference/runbook.md#gateworkerdown"

  - name: a partition without a worker fires, though another is reported twice
    interval: 1m
    input_series:
      - {series: 'gate_partitions{instance="a"}', values: 2x30}
      - {series: 'gate_partition_owned{instance="a", partition="0"}', values: 1x30}
      - {series: 'gate_partition_owned{instance="b", partition="0"}', values: 1x30}
      - {series: 'gate_partition_owned{instance="b", partition="1"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: GatePartitionUnowned, eval_time: 9m, exp_alerts: []}
      - alertname: GatePartitionUnowned
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No worker serves 1 of the gate's partitions"
              runbook: "/user/reference/runbook.md#gatepartitionunowned"

  - name: a worker that restores nothing fires
    interval: 1m
    input_series:
      - {series: 'gate_partitions', values: 2x10}
    alert_rule_test:
      - alertname: GatePartitionUnowned
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No worker serves 2 of the gate's partitions"
              runbook: "/user/reference/runbook.md#gatepartitionunowned"

  - name: waiting input without commits fires, and neither a drained nor a busy partition does
    interval: 1m
    input_series:
      - {series: 'gate_consumer_lag_records{partition="0", topic="proposals"}', values: 40x30}
      - {series: 'gate_commit_seconds_count{partition="0"}', values: 0+5x9 45x20}
      - {series: 'gate_consumer_lag_records{partition="1", topic="proposals"}', values: 1x30}
      - {series: 'gate_commit_seconds_count{partition="1"}', values: 7x30}
      - {series: 'gate_consumer_lag_records{partition="2", topic="proposals"}', values: 40x30}
      - {series: 'gate_commit_seconds_count{partition="2"}', values: 0+5x30}
    alert_rule_test:
      - {alertname: GatePartitionStalled, eval_time: 9m, exp_alerts: []}
      - alertname: GatePartitionStalled
        eval_time: 16m
        exp_alerts:
          - exp_labels: {partition: "0", severity: critical}
            exp_annotations:
              summary: "Partition 0 has input waiting and commits nothing"
              runbook: "/user/reference/runbook.md#gatepartitionstalled"

  - name: a wait for the schema registry fires after a minute, until it ends
    interval: 1m
    input_series:
      - {series: 'gate_registry_wait_seconds{instance="a"}', values: 0 2 0 50 110 170 0}
      - {series: 'gate_registry_wait_seconds{instance="b"}', values: 0x6}
    alert_rule_test:
      - {alertname: GateSchemaRegistryDown, eval_time: 3m, exp_alerts: []}
      - alertname: GateSchemaRegistryDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Work is waiting for the schema registry"
              runbook: "/user/reference/runbook.md#gateschemaregistrydown"
      - {alertname: GateSchemaRegistryDown, eval_time: 6m, exp_alerts: []}

  - name: a transaction fires once it has been open for five minutes, until it ends
    interval: 1m
    input_series:
      - {series: 'gate_open_transaction_seconds{partition="0", topic="answer"}', values: 0+60x8 stale}
    alert_rule_test:
      - {alertname: GateTransactionStuck, eval_time: 4m, exp_alerts: []}
      - alertname: GateTransactionStuck
        eval_time: 7m
        exp_alerts:
          - exp_labels: {topic: answer, severity: critical}
            exp_annotations:
              summary: "An open transaction blocks the readers of answer"
              runbook: "/user/reference/runbook.md#gatetransactionstuck"
      - {alertname: GateTransactionStuck, eval_time: 10m, exp_alerts: []}

  - name: lasting lag fires, and neither a commit marker nor a burst does
    interval: 1m
    input_series:
      - {series: 'gate_consumer_lag_records{partition="0", topic="proposals"}', values: 0x9 5000x20}
      - {series: 'gate_consumer_lag_records{partition="1", topic="proposals"}', values: 1x30}
      - {series: 'gate_consumer_lag_records{partition="2", topic="proposals"}', values: 0x5 9000x3 0x20}
    alert_rule_test:
      - {alertname: GateConsumerLag, eval_time: 9m, exp_alerts: []}
      - alertname: GateConsumerLag
        eval_time: 16m
        exp_alerts:
          - exp_labels: {partition: "0", severity: warning}
            exp_annotations:
              summary: "Partition 0 is over 1,000 records behind"
              runbook: "/user/reference/runbook.md#gateconsumerlag"

  - name: a slow tail fires
    interval: 1m
    input_series:
      - {series: 'gate_latency_seconds_bucket{partition="0", le="5.0"}', values: 0+90x30}
      - {series: 'gate_latency_seconds_bucket{partition="0", le="15.0"}', values: 0+100x30}
      - {series: 'gate_latency_seconds_bucket{partition="0", le="+Inf"}', values: 0+100x30}
      - {series: 'gate_latency_seconds_bucket{partition="1", le="5.0"}', values: 0+999x30}
      - {series: 'gate_latency_seconds_bucket{partition="1", le="15.0"}', values: 0+1000x30}
      - {series: 'gate_latency_seconds_bucket{partition="1", le="+Inf"}', values: 0+1000x30}
    alert_rule_test:
      - {alertname: GateSlowDecisions, eval_time: 5m, exp_alerts: []}
      - alertname: GateSlowDecisions
        eval_time: 15m
        exp_alerts:
          - exp_labels: {partition: "0", severity: warning}
            exp_annotations:
              summary: "On partition 0, over 1% of the inputs wait more than 5 s"
              runbook: "/user/reference/runbook.md#gateslowdecisions"

  - name: repeated aborts fire, and one does not
    interval: 1m
    input_series:
      - {series: 'gate_transactions_aborted_total{partition="0", cause="timeout"}', values: 0 1x9 1+3x10}
    alert_rule_test:
      - {alertname: GateTransactionsAborting, eval_time: 9m, exp_alerts: []}
      - alertname: GateTransactionsAborting
        eval_time: 16m
        exp_alerts:
          - exp_labels: {partition: "0", cause: timeout, severity: warning}
            exp_annotations:
              summary: "Partition 0 keeps starting over (timeout)"
              runbook: "/user/reference/runbook.md#gatetransactionsaborting"

  - name: two policies fire once a roll-out should be over
    interval: 1m
    input_series:
      - {series: 'gate_policy_info{partition="0", digest="old"}', values: 1x30}
      - {series: 'gate_policy_info{partition="1", digest="old"}', values: 1x10 stale}
      - {series: 'gate_policy_info{partition="1", digest="new"}', values: _x11 1x20}
    alert_rule_test:
      - {alertname: GatePoliciesDiffer, eval_time: 10m, exp_alerts: []}
      - {alertname: GatePoliciesDiffer, eval_time: 15m, exp_alerts: []}
      - alertname: GatePoliciesDiffer
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The partitions decide by different policies"
              runbook: "/user/reference/runbook.md#gatepoliciesdiffer"
