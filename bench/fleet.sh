# shellcheck shell=bash disable=SC2154,SC2119 # the benchmark files share variables
# Liveness at scale, with the registry on one core and the load on another.

start_pinned_registry() { cores=0 start_registry; }

# Measures from the frozen hosts' last heartbeat until the last host_silent and host_dead events are received.
measure_freeze() {
  local hosts=$1 type frozen readers=()
  for type in host_silent host_dead; do
    { call_api "/v1/events?type=$type" --no-buffer --max-time 60 -H 'Accept: text/event-stream' || true; } |
      { grep -c -m "$hosts" ^data >"$temporary_directory/$type.count" && get_time_ms >"$temporary_directory/$type"; } &
    readers+=("$!")
  done
  sleep 0.5
  frozen=$(signal_load_generator USR2)
  wait "${readers[@]}"
  print_row "Freezing $hosts: until all are silent; dead" "$(($(<"$temporary_directory/host_silent") - frozen)) ms; $(($(<"$temporary_directory/host_dead") - frozen)) ms"
  signal_load_generator USR2 >/dev/null
}

# measure_steady_state SECONDS SLICES
measure_steady_state() {
  local last initial_cpu_nanoseconds latency
  last=$(call_api '/v1/events?newest=true&limit=1' | jq .last)
  read_load_statistics
  initial_cpu_nanoseconds=$(get_cpu_nanoseconds "$registry_pid")
  # wrk gets a higher priority than the load generator, with which it shares a core.
  latency=$(nice -n -10 wrk -t 1 -c 1 -d "$1s" --latency -H "Authorization: Bearer $(<"$state_directory/tokens/reader")" \
    --script bench/queries.lua "$registry_url" -- "$2" | awk '/50%|99%|Non-2xx|Socket/ { printf "%s %s  ", $1, $2 }')
  read_load_statistics
  print_row "Over $1 s: heartbeats a second; registry CPU" \
    "$((heartbeats / $1)); $(calculate %.0f "($(get_cpu_nanoseconds "$registry_pid") - $initial_cpu_nanoseconds) / 1e7 / $1")%"
  print_row "Hosts that became silent; failed requests" "$(count_silent_events "$last"); $failures"
  print_row "Queries" "$latency"
}

count_silent_events() { call_api "/v1/events?after=$1&type=host_silent&limit=10000" | jq -r '.detail // (.events | length)'; }

measure_restart() {
  local start_ms address=${SLICEWATCH_REGISTRY_LISTEN%:*}:${registry_url##*:}
  read_load_statistics
  kill -KILL "$registry_pid"
  wait "$registry_pid" 2>/dev/null || true
  start_ms=$(get_time_ms)
  SLICEWATCH_REGISTRY_LISTEN=$address start_pinned_registry
  count_slices total >/dev/null
  local serving=$(($(get_time_ms) - start_ms))
  wait_until has_no_uncertain_slices
  read_load_statistics
  print_row "Restart: serving; all alive; reports resent" "$serving ms; $(($(get_time_ms) - start_ms)) ms; $reports"
}

# measure_fleet TITLE SECONDS TYPE SLICES HOSTS FREEZE [LOAD OPTIONS]
measure_fleet() {
  local initial_memory_mib
  echo "$1"
  start_pinned_registry
  initial_memory_mib=$(get_memory_mib "$registry_pid" Anonymous)
  start_load sim "$3:$4" --freeze "$6" "${@:7}"
  print_row "All reports stored" "$joined_ms ms"
  measure_steady_state "$2" "$4"
  print_row "Registry memory per host" "$(calculate %.2f "($(get_memory_mib "$registry_pid" Anonymous) - $initial_memory_mib) * 1024 / $5") KiB"
  measure_freeze "$6"
  measure_restart
  kill "$load_pid"
  sleep 2
  print_row "Counts per CPU-second, with the fleet stopped" \
    "$(measure_requests_per_cpu_second "$registry_pid" "$registry_url/v1/counts?type=v5p" "$(<"$state_directory/tokens/reader")" 0)"
  reset_bench
}

# 10,000 hosts connect and report at the same time, while other hosts send heartbeats.
measure_concurrent_joins() {
  local last
  echo "10,000 hosts join 4,992, 300 handshakes at a time, each on its own TLS connection"
  start_pinned_registry
  start_load sim v5p-128:312
  nice_increment=10 start_load joining v5p-128:625 --at-once 10000
  last=$(call_api '/v1/events?after=0&type=host_silent&limit=10000' | jq '[.events[] | select(.slice | startswith("sim"))] | length')
  print_row "All reports stored; earlier hosts that became silent" "$joined_ms ms; $last"
  reset_bench
}

# 256 connections that request the most expensive lists continuously.
measure_query_overload() {
  local last target
  echo "Continuous queries on 14,992 hosts, each on its own TLS connection"
  start_pinned_registry
  start_load sim v5p-128:937
  for target in /v1/hosts '/v1/targets?port=1' '/v1/slices?selector=a' /v1/counts; do
    last=$(call_api '/v1/events?newest=true&limit=1' | jq .last)
    read_load_statistics
    wrk -t 1 -c 256 -d 5s --timeout 10s -H "Authorization: Bearer $(<"$state_directory/tokens/reader")" "$registry_url$target" >/dev/null
    read_load_statistics
    print_row "$target: maximum heartbeat latency; failed; became silent" "$max_heartbeat_latency_ms ms; $failures; $(count_silent_events "$last")"
  done
  reset_bench
}

bench_fleet() {
  local steady_seconds=${BENCH_STEADY_SECONDS:-300}
  measure_fleet "10 hosts" 5 v5p-16 5 10 1
  SLICEWATCH_REGISTRY_LISTEN=0.0.0.0:0 measure_fleet "15,008 hosts, each on its own TLS connection" "$steady_seconds" v5p-128 938 15008 2304
  measure_fleet "100,000 hosts in slices of 16, on 1,000 connections" "$steady_seconds" v5p-128 6250 100000 2304 --connections 1000
  measure_fleet "100,000 single-host slices, on 1,000 connections" 10 v5p-8 100000 100000 2304 --connections 1000
}

bench_overload() {
  SLICEWATCH_REGISTRY_LISTEN=0.0.0.0:0 measure_concurrent_joins
  SLICEWATCH_REGISTRY_LISTEN=0.0.0.0:0 measure_query_overload
}
