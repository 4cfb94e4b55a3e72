# shellcheck shell=bash disable=SC2154 # the benchmark files share variables
# The most expensive requests that one token can send, and the latency that they add to another token's reservation.

# write_body JQ_PROGRAM    Prints the BODY argument for time_requests.
write_body() {
  jq -cn "$1" >"$temporary_directory/body"
  echo "@$temporary_directory/body"
}

# Opens long polls whose selectors all differ, and adds their descriptors to poll_sockets.
# open_long_polls COUNT SELECTOR_PREFIX
open_long_polls() {
  local index socket token
  token=$(<"$state_directory/tokens/reader")
  for ((index = 0; index < $1; ++index)); do
    exec {socket}<>"/dev/tcp/127.0.0.1/${registry_url##*:}"
    printf 'GET /v1/counts?wait_for=ready&at_least=999999&wait_seconds=60&selector=%s,!k%d HTTP/1.1\r\nAuthorization: Bearer %s\r\n\r\n' \
      "$2" "$index" "$token" >&"$socket"
    poll_sockets+=("$socket")
  done
  sleep 1
}

close_long_polls() {
  local socket
  for socket in "${poll_sockets[@]}"; do exec {socket}>&-; done
  poll_sockets=()
  sleep 1
}

# time_other_token TITLE ID_PREFIX
time_other_token() { measure_operation "$1" time_requests 20 201 PUT "/v1/reservations/$2%d" '{"type":"v4-16"}'; }

# measure_expensive_requests SLICE_COUNT
measure_expensive_requests() {
  local poll_sockets=() requirement_fields='type: "v4-16", queue: true, ttl_seconds: 600' index
  echo "$((2 * $1)) hosts with 100 changes a second, in ms (maximum heartbeat latency)"
  start_registry
  start_load sim "v4-16:$1" --connections 64 --labels 12 --changes 100
  time_other_token "Reserve a slice" alone
  role=user measure_operation "512 worker selectors of 61 terms" time_requests 1 202 PUT /v1/reservations/workers "$(write_body "{$requirement_fields,
    slices: 64, chips_per_worker: 1, worker_selectors: [range(512) | ([range(60) | \"!a\\(.)\"] | join(\",\")) +
    if . % 8 == 7 then \",zone=z\\(.)\" else \"\" end]}")"
  role=user measure_operation "Worker selectors with 4,096 different terms" time_requests 3 202 PUT /v1/reservations/terms%d "$(write_body "{$requirement_fields,
    slices: 64, chips_per_worker: 1, worker_selectors: [range(512) as \$worker | [range(7) |
    \"example.com/label-11!=v\\(\$worker * 8 + .)\"] + [\"example.com/label-0=v\\(\$worker)\"] | join(\",\")]}")"
  role=user measure_operation "Reject a selector of 1 MB" time_requests 3 422 PUT /v1/reservations/large \
    "$(write_body "{$requirement_fields, selector: \"a in (\\([range(150000)] | join(\",\")))\"}")"
  role=user measure_operation "Queue 2,400 with different selectors" time_requests 2400 202 PUT /v1/reservations/q%d \
    '{"type":"v4-16","queue":true,"selector":"example.com/label-0,a=%d"}'
  time_other_token "Reserve, with all those queued" queued
  open_long_polls 6000 example.com/label-0
  time_other_token "Reserve, with 6,000 long polls too" polled
  close_long_polls
  for index in {1..97}; do
    role=user time_requests 1 201 PUT "/v1/requests/unmet$index" \
      "$(write_body "{bundles: [range(256) | {cpus: 1}], selectors: [range(256) | \"example.com/label-0,a=$index-\\(.)\"]}")" >/dev/null
  done
  time_other_token "Reserve, with 24,832 different unmet bundles too" bundled
  measure_operation /v1/demand time_requests 3 200 GET /v1/demand
  print_row "Memory, in MiB" "$(get_memory_mib "$registry_pid" Anonymous)"
  for _ in 1 2 3; do
    open_long_polls 1000 "a%20in%20($(seq --separator , 3000))"
    close_long_polls
  done
  print_row "After 3,000 abandoned long polls of 14 KB" "$(get_memory_mib "$registry_pid" Anonymous)"
  reset_bench
}

bench_expensive_requests() {
  ulimit -S -n 8192
  measure_expensive_requests 1000
  measure_expensive_requests 50000
}
