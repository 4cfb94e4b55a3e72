# shellcheck shell=bash disable=SC2034 # the benchmarks read the variables
# Functions that all benchmarks use. Sourced by scripts/bench.

: "${temporary_directory:?}"
state_directory=$temporary_directory/slicewatch/registry
nginx_url=http://127.0.0.1:${BENCH_NGINX_PORT:-17480}

# Sets registry_pid and registry_url. With SLICEWATCH_REGISTRY_LISTEN=0.0.0.0:0, the registry uses TLS.
export SLICEWATCH_REGISTRY_LISTEN=127.0.0.1:0
start_registry() {
  rm -f "$temporary_directory/registry.log"
  start_background taskset --cpu-list "${cores:-0-$(($(nproc) - 1))}" slicewatch-registry --state-dir "$state_directory" "$@" 2>"$temporary_directory/registry.log"
  registry_pid=$!
  wait_until grep -q "listening on" "$temporary_directory/registry.log"
  registry_url=$(cut -d , -f 1 "$state_directory/running")
  wait_until curl --silent --fail --insecure --noproxy '*' "$registry_url/readyz"
}

reset_bench() {
  stop_background_processes
  rm -rf "$temporary_directory/slicewatch"
}

# start_nginx SERVER_BLOCK [LISTEN_OPTIONS]    Starts one process without an access log. Sets nginx_pid.
start_nginx() {
  rm -f "$temporary_directory/nginx.pid"
  cat >"$temporary_directory/nginx.conf" <<END
daemon off; master_process off; pid $temporary_directory/nginx.pid;
events {}
http {
  $(printf "%s_temp_path $temporary_directory; " client_body proxy fastcgi uwsgi scgi)
  access_log off; log_not_found off; keepalive_requests 1000000000;
  server { listen ${nginx_url#http://} ${2:-}; $1 }
}
END
  start_background nginx -e "$temporary_directory/nginx.log" -c "$temporary_directory/nginx.conf"
  nginx_pid=$!
  wait_until test -s "$temporary_directory/nginx.pid"
}

# get_cpu_nanoseconds PID    Sums all threads.
get_cpu_nanoseconds() { awk '{ sum += $1 } END { printf "%.0f", sum }' "/proc/$1/task/"*/schedstat; }
# get_memory_mib PID Rss|Anonymous
get_memory_mib() { awk -v key="$2:" '$1 == key { printf "%.1f", $2 / 1024 }' "/proc/$1/smaps_rollup"; }
# calculate FORMAT EXPRESSION
calculate() { awk "BEGIN { printf \"$1\", $2 }"; }
get_median() { printf '%s\n' "$@" | sort -g | sed -n "$((($# + 1) / 2))p"; }
get_time_ms() { echo $((${EPOCHREALTIME/[.,]/} / 1000)); }
print_row() { printf '  %-46s %s\n' "$1" "$2"; }

# Prints the responses per CPU-second of the server, over 64 connections.
# measure_requests_per_cpu_second PID URL TOKEN HOSTS    Sends GET URL if HOSTS is 0, otherwise heartbeats.
measure_requests_per_cpu_second() {
  local initial_cpu_nanoseconds output script=()
  (($4 == 0)) || script=(--script bench/heartbeats.lua)
  initial_cpu_nanoseconds=$(get_cpu_nanoseconds "$1")
  output=$(wrk -t 1 -c 64 -d 3s -H "Authorization: Bearer $3" "${script[@]}" "$2" -- "$4")
  if grep -E "Non-2xx|Socket errors" <<<"$output" >&2; then return 1; fi
  calculate %.0f "$(awk '/requests in/ { print $1 }' <<<"$output") * 1e9 / ($(get_cpu_nanoseconds "$1") - $initial_cpu_nanoseconds)"
}
