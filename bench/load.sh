# shellcheck shell=bash disable=SC2154,SC2034 # the benchmark files share variables
# Starts the load generator and etcd, and times requests and commands.

# start_load NAME TYPE:COUNT [OPTIONS]    Starts the load generator on the last core.
# Sets load_pid, and joined_ms to the time until every report was stored.
start_load() {
  local start_ms
  load_log=$temporary_directory/load-$1.log
  : >"$load_log"
  start_background taskset --cpu-list "$(($(nproc) - 1))" nice -n "${nice_increment:-0}" slicewatch-load "$registry_url" "$state_directory/tokens/agent" "${@:2}" --prefix "$1" >>"$load_log"
  load_pid=$!
  wait_until grep -q joining "$load_log"
  start_ms=$(get_time_ms)
  timeout_seconds=90 wait_until grep -q joined "$load_log"
  joined_ms=$(($(get_time_ms) - start_ms))
}

# signal_load_generator SIGNAL    Prints the line that the load generator writes in response.
signal_load_generator() {
  local lines
  lines=$(wc -l <"$load_log")
  kill "-$1" "$load_pid"
  until (($(wc -l <"$load_log") > lines)); do sleep 0.005; done
  tail -n 1 "$load_log"
}

# Sets heartbeats, max_heartbeat_latency_ms, reports and failures to the values since the previous call.
read_load_statistics() { read -r heartbeats max_heartbeat_latency_ms reports failures < <(signal_load_generator USR1); }

# call_api TARGET [CURL OPTIONS]
get() { curl --silent --insecure --noproxy '*' --oauth2-bearer "$(<"$state_directory/tokens/admin")" "${@:2}" "$registry_url$1"; }
# count_slices STATE
count_slices() { call_api /v1/counts | jq -e ".$1"; }
has_no_uncertain_slices() { [[ $(count_slices uncertain) == 0 ]]; }

etcd_url=http://127.0.0.1:${BENCH_ETCD_PORT:-17481}
# Sets etcd_pid.
start_etcd() {
  local peer=http://127.0.0.1:$((${etcd_url##*:} + 1))
  rm -rf "$temporary_directory/etcd"
  start_background etcd --data-dir "$temporary_directory/etcd" --listen-client-urls "$etcd_url" --advertise-client-urls "$etcd_url" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer" 2>"$temporary_directory/etcd.log"
  etcd_pid=$!
  wait_until grep -q "ready to serve" "$temporary_directory/etcd.log"
}

time_command() {
  hyperfine --shell none --runs "${2:-3}" --export-csv "$temporary_directory/times.csv" "$1" >/dev/null 2>&1 || { echo FAILED && return; }
  awk -F , 'NR == 2 { printf "%.0f", $(NF - 4) * 1000 }' "$temporary_directory/times.csv"
}

# write_bundle_request BUNDLES CPUS    Prints the BODY argument for time_requests: a file, because curl limits a config line's length.
write_bundle_request() {
  jq -cn "{bundles: [range($1) | {cpus: $2}]}" >"$temporary_directory/bundles"
  echo "@$temporary_directory/bundles"
}

# Sends the requests sequentially on one connection, and prints their median latency in milliseconds.
# time_requests COUNT STATUS METHOD PATH [BODY]    In the path and body, %d is replaced by the request's index.
# Uses the token of $role, by default admin.
time_requests() {
  local index token
  token=$(<"$state_directory/tokens/${role:-admin}")
  for ((index = 0; index < $1; ++index)); do
    ((index == 0)) || echo next
    printf 'url %s\nrequest %s\nnoproxy *\noauth2-bearer %s\noutput /dev/null\n' "$registry_url${4//%d/$index}" "$3" "$token"
    [[ -z ${5:-} ]] || printf 'data %s\n' "${5//%d/$index}"
    printf 'write-out "%%{time_total} %%{http_code}\\n"\n'
  done | curl --silent --show-error --config - | sort -g |
    awk -v expected_status="$2" '{ ms[NR] = $1 * 1000; if ($2 !~ expected_status) status_warning = " WITH HTTP " $2 }
      END { median = ms[int((NR + 1) / 2)]; printf median < 10 ? "%.1f%s" : "%.0f%s", median, status_warning }'
}
