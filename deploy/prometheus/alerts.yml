# Tested by alerts.test.yml. Every rule sums `instance` away, so that an alert survives a rebalance.
#
# increase() misses a series whose first sample is already above zero. Where one event is enough for an alert,
# `x > 0 unless x offset 15m` catches that.
#
# Prometheus itself serves the runbook, given --web.user-assets with the docs folder, so the links open while
# the gate is down.
groups:
  - name: gate-standing
    rules:
      - alert: GateAgentWithdrawn
        # The window keeps the alert firing while a worker restarts. Nobody planned an inherited withdrawal.
        expr: |
          max by (agent, model, family, cause, hold) (
            max_over_time(gate_withdrawn{cause!="operator"}[2m])
            or max_over_time(gate_withdrawn{inherited_from!=""}[2m])
          ) == 1 unless on (agent) max_over_time(gate_shadow[2m]) == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.agent }} has lost the automatic answer ({{ $labels.cause }}):
            model {{ or $labels.model "(all)" }}, family {{ or $labels.family "(all)" }}
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateagentwithdrawn"

      - alert: GateWithdrawnByOperator
        expr: |
          max by (agent, model, family, hold) (
            max_over_time(gate_withdrawn{cause="operator", inherited_from=""}[2m])
          ) == 1
        labels: {severity: info}
        annotations:
          summary: >-
            An operator has withdrawn {{ $labels.agent }}:
            model {{ or $labels.model "(all)" }}, family {{ or $labels.family "(all)" }}
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatewithdrawnbyoperator"

      - alert: GateAwaitsAcceptance
        expr: max by (agent, model, family, hold) (max_over_time(gate_awaits_acceptance[2m])) == 1
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.agent }} on {{ $labels.model }} is not as good as before.
            Roll it back, or accept the new level by ending the hold {{ $labels.hold }}
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateawaitsacceptance"

      - alert: GateAccuracyFell
        expr: max by (agent, model, family, hold) (max_over_time(gate_accuracy_fell[2m])) == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.agent }} on {{ $labels.model }} is right less often than it was.
            Roll it back, or accept the new level by ending the hold {{ $labels.hold }}
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateaccuracyfell"

      - alert: GateRouteSuspended
        expr: max by (agent, model, family, route, cause, hold) (max_over_time(gate_route_suspended[2m])) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.route }} is suspended for {{ $labels.agent }} ({{ $labels.cause }})"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateroutesuspended"

      - alert: GateErrorAboveCap
        expr: |
          max by (agent, family) (max_over_time(gate_error_cap_standing{standing="above"}[2m])) == 1
            unless on (agent) max_over_time(gate_shadow[2m]) == 1
        labels: {severity: critical}
        annotations:
          summary: "Audits find more errors in the automatic answers of {{ $labels.agent }} than max_error allows"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateerrorabovecap"

      - alert: GateErrorCapUnvouched
        expr: max by (agent, family) (max_over_time(gate_error_cap_standing{standing="too_few_audits"}[2m])) == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "Too few audits of {{ $labels.agent }} have come to vouch for max_error"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateerrorcapunvouched"

      - alert: GateNotReadyToSwitchOn
        expr: |
          max by (agent) (
            max_over_time(gate_withdrawn{cause!="operator"}[2m])
            or max_over_time(gate_withdrawn{inherited_from!=""}[2m])
            or max_over_time(gate_error_cap_standing{standing="above"}[2m])
          ) == 1 and on (agent) max_over_time(gate_shadow[2m]) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} is in shadow mode. If it were live, it would be withdrawn or above its cap"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatenotreadytoswitchon"

      - alert: GateCostsMoreThanItSaves
        expr: max by (agent, model) (max_over_time(gate_window_saving{bound="high"}[2m])) < 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "For {{ $labels.agent }} on {{ $labels.model }}, the gate costs more than the errors that it stops"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatecostsmorethanitsaves"

      - alert: GateJudgeChanged
        expr: sum by (agent) (increase(gate_alerts_total{cause="judge_changed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A judge of {{ $labels.agent }} no longer agrees with people as it did"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatejudgechanged"

      - alert: GateEarlyWarning
        # This counter is part of the state, so a new series may carry old warnings.
        expr: sum by (agent) (increase(gate_warnings_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.agent }} behaves differently, so the gate asks for more audits"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateearlywarning"

      - alert: GateDriftEvidenceRising
        expr: |
          max by (agent, model) (gate_drift_evidence)
            / on (agent) group_left max by (agent) (gate_drift_threshold) > 0.25
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.model }} is nearing a withdrawal"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatedriftevidencerising"

      - alert: GateMiscalibrated
        expr: |
          max by (agent, model, family) (gate_calibration_error) > 0.15
            and max by (agent, model, family) (gate_labels_total) >= 300
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The gate's probabilities for {{ $labels.agent }} in {{ $labels.family }} are off"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatemiscalibrated"

      - alert: GateOutcomesStopped
        # The second part covers an agent without audits, whose labels came from reviews.
        expr: |
          max by (agent) (max_over_time(gate_outcomes_silent[2m])) == 1
          or (
            time() - max by (agent) (gate_last_outcome_timestamp_seconds) > 3 * 86400
              and sum by (agent) (increase(gate_proposals_total[1d])) > 1000
          )
        labels: {severity: warning}
        annotations:
          summary: "No outcomes arrive for {{ $labels.agent }}, so the gate cannot see drift"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateoutcomesstopped"

  - name: gate-work
    rules:
      - alert: GateReviewQueueFilling
        expr: max by (agent) (gate_review_queue_depth / (gate_review_queue_capacity > 0)) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The review queue of {{ $labels.agent }} is over 80% full"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatereviewqueuefilling"

      - alert: GateReviewQueueFull
        # A queue under pressure dips below its capacity with every verdict.
        expr: |
          max by (agent) (max_over_time(gate_review_queue_depth[2m]) >= (gate_review_queue_capacity > 0))
        labels: {severity: critical}
        annotations:
          summary: "The review queue of {{ $labels.agent }} is full, and the overflow is declined"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatereviewqueuefull"

      - alert: GateReviewsWaiting
        expr: time() - min by (agent) (gate_review_oldest_timestamp_seconds) > 4 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A review for {{ $labels.agent }} has waited over four hours"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatereviewswaiting"

      - alert: GateRouteUnserved
        expr: max by (agent, route) (max_over_time(gate_route_unserved[2m])) == 1
        labels: {severity: warning}
        annotations:
          summary: "Nobody serves the route {{ $labels.route }} for {{ $labels.agent }}"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gaterouteunserved"

      - alert: GateCasesExpiring
        expr: |
          sum by (agent) (rate(gate_decisions_total{reason="expired"}[15m]))
            / sum by (agent) (rate(gate_decisions_total{route=~"answer|declined"}[15m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the proposals of {{ $labels.agent }} end in a time-out"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatecasesexpiring"

      - alert: GateEffectUnknown
        expr: sum by (agent) (increase(gate_alerts_total{cause=~"effect_unknown|effect_unresolved"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Nobody knows whether a released action of {{ $labels.agent }} ran"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateeffectunknown"

      - alert: GateMonitorFailing
        expr: |
          sum by (monitor) (
            increase(gate_monitor_failures_total[15m]) > 0
            or (gate_monitor_failures_total > 0 unless gate_monitor_failures_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "The monitor {{ $labels.monitor }} has failed"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatemonitorfailing"

      - alert: GateDeadLetters
        expr: |
          sum by (topic) (
            increase(gate_dead_letters_total[15m]) > 0
            or (gate_dead_letters_total > 0 unless gate_dead_letters_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "The gate has refused records on {{ $labels.topic }}"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatedeadletters"

  - name: gate-service
    rules:
      - alert: GateWorkerDown
        expr: count by (job) (up{job="gate"} == 0) or absent(up{job="gate"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A gate worker cannot be scraped"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateworkerdown"

      - alert: GatePartitionUnowned
        expr: max(gate_partitions) - (count(count by (partition) (gate_partition_owned)) or vector(0)) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker serves {{ $value }} of the gate's partitions"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatepartitionunowned"

      - alert: GatePartitionStalled
        # Above 1, since a commit marker at the end of a drained topic may count as a record.
        expr: |
          max by (partition) (gate_consumer_lag_records) > 1
            and sum by (partition) (increase(gate_commit_seconds_count[3m])) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Partition {{ $labels.partition }} has input waiting and commits nothing"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatepartitionstalled"

      - alert: GateSchemaRegistryDown
        expr: max(gate_registry_wait_seconds) > 60
        labels: {severity: critical}
        annotations:
          summary: "Work is waiting for the schema registry"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateschemaregistrydown"

      - alert: GateTransactionStuck
        expr: max by (topic) (gate_open_transaction_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: "An open transaction blocks the readers of {{ $labels.topic }}"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatetransactionstuck"

      - alert: GateConsumerLag
        expr: sum by (partition) (gate_consumer_lag_records) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} is over 1,000 records behind"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateconsumerlag"

      - alert: GateSlowDecisions
        expr: histogram_quantile(0.99, sum by (partition, le) (rate(gate_latency_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "On partition {{ $labels.partition }}, over 1% of the inputs wait more than 5 s"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateslowdecisions"

      - alert: GateTransactionsAborting
        expr: sum by (partition, cause) (increase(gate_transactions_aborted_total[10m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} keeps starting over ({{ $labels.cause }})"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatetransactionsaborting"

      - alert: GateRetentionGap
        expr: |
          sum by (topic) (
            increase(gate_retention_gaps_total[15m]) > 0
            or (gate_retention_gaps_total > 0 unless gate_retention_gaps_total offset 15m)
          )
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted records on {{ $labels.topic }} before the gate had read them"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateretentiongap"

      - alert: GateInputRewound
        expr: |
          sum by (topic) (
            increase(gate_input_rewinds_total[15m]) > 0
            or (gate_input_rewinds_total > 0 unless gate_input_rewinds_total offset 15m)
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} has lost its newest records, or was made again"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gateinputrewound"

      - alert: GatePoliciesDiffer
        expr: count(count by (digest) (gate_policy_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The partitions decide by different policies"
          runbook: "{{ $externalURL }}/user/reference/runbook.md#gatepoliciesdiffer"
