# shellcheck shell=bash disable=SC2154 # the benchmark files share variables
# The latency of each route and command, on fleets of several sizes and shapes that send heartbeats throughout.

# timed TITLE COMMAND...    COMMAND prints milliseconds. The maximum heartbeat latency follows in parentheses.
measure_operation() {
  local duration_ms
  read_load_statistics
  duration_ms=$("${@:2}")
  read_load_statistics
  ((failures == 0)) || max_heartbeat_latency_ms+=", $failures failed"
  print_row "$1" "$duration_ms ($max_heartbeat_latency_ms)"
}

# Prints the milliseconds from the request that makes a slice ready until `slicewatch wait` exits.
time_wait_command() {
  local start_ms waiter
  call_api "/v1/slices/sim-$slices/cordon" -X PUT >/dev/null
  slicewatch wait "sim-$slices" --ready >/dev/null 2>&1 &
  waiter=$!
  sleep 0.3
  start_ms=$(get_time_ms)
  call_api "/v1/slices/sim-$slices/cordon" -X DELETE
  wait "$waiter"
  echo $(($(get_time_ms) - start_ms))
}

# Prints the milliseconds from a cordon request until 500 event streams have received its event.
time_event_stream() {
  local socket line start_ms sockets=() token
  token=$(<"$state_directory/tokens/reader")
  for _ in {1..500}; do
    exec {socket}<>"/dev/tcp/127.0.0.1/${registry_url##*:}"
    printf 'GET /v1/events?type=cordon HTTP/1.0\r\nAuthorization: Bearer %s\r\nAccept: text/event-stream\r\n\r\n' "$token" >&"$socket"
    until [[ ${line:-} == id:* ]]; do read -r -u "$socket" line; done
    sockets+=("$socket") line=
  done
  start_ms=$(get_time_ms)
  call_api /v1/slices/sim-1/cordon -X PUT >/dev/null
  for socket in "${sockets[@]}"; do
    until [[ $line == data:* ]]; do read -r -u "$socket" line; done
    line=
  done
  echo $(($(get_time_ms) - start_ms))
}

measure_reads() {
  local target command
  for target in /v1/counts '/v1/counts?selector=new!=%d' /v1/slices/sim-2 '/v1/slices?brief=true' '/v1/slices?state=broken' \
    '/v1/hosts?hostname=sim-2-w-0' '/v1/hosts?state=dead' '/v1/capacity?selector=!a' '/v1/events?newest=true' /v1/slices/sim-1/history /metrics \
    '/v1/targets?port=1'; do
    measure_operation "$target" time_requests 3 200 GET "$target"
  done
  measure_operation "slicewatch slice" time_command "slicewatch slice sim-$slices" 1
  for command in slices hosts "export hosts"; do
    measure_operation "slicewatch $command" time_command "slicewatch $command" 1
  done
  measure_operation "The page, to its first slices" time_page_load
  measure_operation "A change to the end of wait" time_wait_command
  measure_operation "A change to 500 readers" time_event_stream
}

measure_writes() {
  local request_count=$((slices / 4 < 200 ? slices / 4 : 200)) half_fleet_size=$((slices / 2 < 16384 ? slices / 2 : 16384)) type="\"type\":\"$1\""
  measure_operation "Reserve a slice" time_requests "$request_count" 201 PUT /v1/reservations/r%d "{$type}"
  measure_operation "Renew" time_requests "$request_count" 200 POST '/v1/reservations/r%d/renew?brief=true'
  measure_operation "Reject a selector" time_requests 10 409 PUT /v1/reservations/x "{$type,\"selector\":\"a=%d\"}"
  measure_operation "Queue, up to 1,000" time_requests 1000 202 PUT /v1/reservations/q%d "{$type,\"selector\":\"a=%d\",\"queue\":true,\"ttl_seconds\":600}"
  measure_operation "Release, with those queued" time_requests "$request_count" 204 DELETE /v1/reservations/r%d
  time_requests 1000 204 DELETE /v1/reservations/q%d >/dev/null
  measure_operation "slicewatch run -- true" time_command "slicewatch run --type $1 -- true"
  measure_operation "Reserve half the fleet" time_requests 1 201 PUT '/v1/reservations/half?brief=true' "{$type,\"slices\":$half_fleet_size}"
  measure_operation "Release it" time_requests 1 204 DELETE /v1/reservations/half
  measure_operation "Request, up to 1,000" time_requests 1000 201 PUT /v1/requests/p%d '{"bundles":[{"cpus":8},{"tpus":1}],"ttl_seconds":600}'
  measure_operation "Request 5,000 hosts' CPUs, up to 10" time_requests 10 201 PUT /v1/requests/big%d "$(write_bundle_request 5000 90)"
  measure_operation "Request, after those" time_requests 100 201 PUT /v1/requests/after%d '{"bundles":[{"cpus":8}]}'
  measure_operation "Reserve, after those" time_requests 3 '201|409' PUT /v1/reservations/after%d "{$type}"
  time_requests 10 204 DELETE /v1/requests/big%d >/dev/null
  measure_operation "/v1/demand" time_requests 5 200 GET /v1/demand
  measure_operation "A share of every host" time_requests 3 20. PUT /v1/requests/rest '{"remaining":true}'
}

# measure_api_latency TITLE TYPE SLICES [LOAD OPTIONS]    The array `store` holds the registry's store flags.
measure_api_latency() {
  local slices=$3 initial_memory_mib
  [[ $1 =~ ${BENCH_ONLY:-.} ]] || return 0
  echo "$1, in ms (maximum heartbeat latency)"
  ((${#store[@]} == 0)) || start_etcd
  start_registry "${store[@]}"
  initial_memory_mib=$(get_memory_mib "$registry_pid" Anonymous)
  start_load sim "$2:$3" --connections 64 --fault missing-chip "${@:4}"
  print_row "Store all reports" "$joined_ms"
  print_row "Memory, in MiB" "$(calculate %.0f "$(get_memory_mib "$registry_pid" Anonymous) - $initial_memory_mib")"
  measure_reads
  measure_writes "$2"
  measure_operation "Backup" time_command "slicewatch-registry backup $temporary_directory/backup --state-dir $state_directory ${store[*]}" 1
  print_row "Peak memory, in MiB" "$(awk '/VmHWM/ { printf "%.0f", $2 / 1024 }' "/proc/$registry_pid/status")"
  kill "$load_pid"
  print_row "Restore" "$(time_command "slicewatch-registry restore $temporary_directory/backup --replace --state-dir $state_directory ${store[*]}" 1)"
  reset_bench
}

bench_api_latency() {
  local store=()
  measure_api_latency "96 hosts" v5p-128 6
  measure_api_latency "10,000 hosts" v5p-128 625
  measure_api_latency "100,000 hosts" v5p-128 6250
  measure_api_latency "100,000 single-host slices" v5p-8 100000
  measure_api_latency "99,072 hosts in slices of 2,304" tpu7x-18432 43
  measure_api_latency "100,008 hosts in GPU racks of 18" gb200-72 5556
  measure_api_latency "100,000 hosts with 20 more labels" v5p-128 6250 --labels 20
  measure_api_latency "100,000 hosts, 1,000 changes a second" v5p-128 6250 --changes 1000
  store=(--etcd "$etcd_url")
  measure_api_latency "10,000 hosts on etcd" v5p-128 625
  measure_api_latency "100,000 hosts on etcd" v5p-128 6250
}
