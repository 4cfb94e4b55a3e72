rule_files: [../../monitoring/alerts.yml]
tests:
  - name: Faults fire alerts, and announced preemptions do not
    interval: 1m
    input_series:
      - {series: 'slicewatch_slice_state{slice="a@1", state="broken"}', values: "1 0 1 0 1 0 1x9"}
      - {series: 'slicewatch_slice_state{slice="a@1", state="uncertain"}', values: "0 1 0 1 0 1 0x9"}
      - {series: 'slicewatch_slice_notice{slice="a@1"}', values: "0x15"}
      - {series: 'slicewatch_slice_info{slice="a@1", name="a", type="v4-16"}', values: "1x15"}
      - {series: 'slicewatch_reservation_fault{reservation="job-a", slice="a@1", notice="false"}', values: "1x15"}
      - {series: 'slicewatch_slice_state{slice="spot@2", state="broken"}', values: "1x15"}
      - {series: 'slicewatch_slice_notice{slice="spot@2"}', values: "1x15"}
      - {series: 'slicewatch_slice_info{slice="spot@2", name="spot", type="v4-16"}', values: "1x15"}
      - {series: 'slicewatch_reservation_fault{reservation="job-spot", slice="spot@2", notice="true"}', values: "1x15"}
      - {series: 'slicewatch_slices{type="v4-16", state="broken"}', values: "2x15"}
      - {series: 'slicewatch_slices_with_notice{type="v4-16", state="broken"}', values: "1x15"}
      - {series: 'slicewatch_slices{type="h100-8", state="broken"}', values: "5x15"}
      - {series: 'slicewatch_slices_with_notice{type="h100-8", state="broken"}', values: "2x15"}
      - {series: 'slicewatch_slices{type="v6e-8", state="broken"}', values: "7x15"}
      - {series: 'slicewatch_slices_with_notice{type="v6e-8", state="broken"}', values: "7x15"}
    alert_rule_test:
      - {eval_time: 4m, alertname: SliceNotIntact}
      - eval_time: 6m
        alertname: SliceNotIntact
        exp_alerts:
          - exp_labels: {severity: warning, slice: a@1, name: a, type: v4-16}
            exp_annotations: {summary: "a is not intact: slicewatch slice a@1"}
      - eval_time: 6m
        alertname: SlicesWithoutSeriesBroken
        exp_alerts:
          - exp_labels: {severity: warning, type: h100-8}
            exp_annotations: {summary: "3 h100-8 slices are broken: slicewatch slices --state broken"}
      - eval_time: 6m
        alertname: ReservationDegraded
        exp_alerts:
          - exp_labels: {severity: critical, reservation: job-a}
            exp_annotations: {summary: "A reserved slice has a fault: slicewatch reservations job-a"}

  - name: Commit failures, event loop lag and a missing leader fire alerts
    interval: 1m
    input_series:
      - {series: 'slicewatch_registry_role{instance="r", role="leader"}', values: "1x20 stale"}
      - {series: 'slicewatch_store_failures_total{instance="r"}', values: "0x5 100+100x14"}
      - {series: 'slicewatch_loop_lag_seconds_sum{instance="r"}', values: "0+1x5 50+50x14"}
    alert_rule_test:
      - {eval_time: 5m, alertname: RegistryDown}
      - {eval_time: 5m, alertname: RegistryCannotStore}
      - {eval_time: 5m, alertname: RegistryOverloaded}
      - eval_time: 18m
        alertname: RegistryCannotStore
        exp_alerts:
          - exp_labels: {severity: critical, instance: r}
            exp_annotations: {summary: "r cannot commit changes, and rejects new reservations"}
      - eval_time: 18m
        alertname: RegistryOverloaded
        exp_alerts:
          - exp_labels: {severity: warning, instance: r}
            exp_annotations: {summary: "r has event loop lag more than half of the time, so hosts may become silent"}
      - eval_time: 23m
        alertname: RegistryDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No slicewatch registry is the leader}
