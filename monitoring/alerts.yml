# Prometheus alert rules. An announced preemption or imminent maintenance is not a fault, so it fires no alert.
groups:
  - name: slicewatch
    rules:
      - alert: SliceNotIntact
        # Sums over `state`, so that the alert also fires for a slice that alternates between broken and uncertain.
        expr: >
          (sum without (state) (slicewatch_slice_state{state=~"broken|uncertain"}) == 1
            unless on (instance, slice) slicewatch_slice_notice == 1)
          * on (instance, slice) group_left (name, type, subcluster) slicewatch_slice_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is not intact: slicewatch slice {{ $labels.slice }}"

      # With more than 1,000 single-host slices, the registry exports only their counts.
      - alert: SlicesWithoutSeriesBroken
        expr: >
          sum without (state) (slicewatch_slices{state="broken"} - slicewatch_slices_with_notice) > 0
          unless on (instance, type, subcluster) slicewatch_slice_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.type }} slices are broken: slicewatch slices --state broken"

      - alert: ReservationDegraded
        expr: count without (slice, notice) (slicewatch_reservation_fault{notice="false"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A reserved slice has a fault: slicewatch reservations {{ $labels.reservation }}"

      - alert: RegistryDown
        expr: absent(slicewatch_registry_role{role="leader"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No slicewatch registry is the leader

      - alert: RegistryCannotStore
        expr: rate(slicewatch_store_failures_total[2m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot commit changes, and rejects new reservations"

      - alert: RegistryOverloaded
        expr: rate(slicewatch_loop_lag_seconds_sum[5m]) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has event loop lag more than half of the time, so hosts may become silent"
