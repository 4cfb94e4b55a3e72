# shellcheck shell=bash disable=SC2154 # support.sh sets the variables
# Heartbeats and counts per CPU-second, compared with nginx responding to the same requests with an empty 204.

# Reports hosts h0 to hN-1, 16 to a slice, with the keys and revision that heartbeats.lua sends.
report_hosts() {
  awk -v hosts="$1" -v url="$registry_url" -v token="$(<"$state_directory/tokens/agent")" -v ca_file="$state_directory/tls/ca.pem" 'BEGIN {
    for (i = 0; i < 4; i++) {
      chips = chips (i ? "," : "") "{\"id\":\"" i "\",\"kind\":\"tpu\",\"health\":\"ok\",\"use\":\"idle\"}"
    }
    for (host = 0; host < hosts; host++) {
      printf "%surl %s/v1/hosts/h%d?revision=0123456789abcdef\n", host ? "next\n" : "", url, host
      printf "request PUT\nfail\nnoproxy *\noauth2-bearer %s\nheader Slicewatch-Host-Key:%064d\n", token, host
      if (url ~ /^https/) printf "cacert %s\n", ca_file
      printf "data {\"host_id\":\"h%d\",\"hostname\":\"h%d\",\"cpus\":1,\"memory_bytes\":1,\"chips\":[%s],", host, host, chips
      printf "\"slice\":{\"name\":\"s%d\",\"pod_type\":\"v5p-128\",\"topology\":\"4x4x4\",\"hosts\":16,", host / 16
      printf "\"chips_per_host\":4,\"ranked\":true,\"worker_id\":%d}}\n", host % 16
    }
  }' | curl --silent --show-error --fail-early --config - >/dev/null
}

# compare_with_nginx TITLE NGINX_URL
compare_with_nginx() {
  local hosts=10000 agent_token reader_token nginx_rate heartbeat_rate count_rate nginx_rates=() heartbeat_rates=() heartbeat_ratios=() count_ratios=()
  agent_token=$(<"$state_directory/tokens/agent") reader_token=$(<"$state_directory/tokens/reader")
  report_hosts "$hosts"
  for _ in 1 2 3 4 5; do
    nginx_rate=$(measure_requests_per_cpu_second "$nginx_pid" "$2" "$agent_token" "$hosts")
    heartbeat_rate=$(measure_requests_per_cpu_second "$registry_pid" "$registry_url" "$agent_token" "$hosts")
    count_rate=$(measure_requests_per_cpu_second "$registry_pid" "$registry_url/v1/counts?type=v5p&topology=4x4x4" "$reader_token" 0)
    nginx_rates+=("$nginx_rate") heartbeat_rates+=("$heartbeat_rate")
    heartbeat_ratios+=("$(calculate %.2f "$heartbeat_rate / $nginx_rate")") count_ratios+=("$(calculate %.2f "$count_rate / $nginx_rate")")
  done
  echo "$1, per server CPU-second, $hosts hosts, median of 5 rounds"
  print_row "nginx, empty 204" "$(get_median "${nginx_rates[@]}")"
  print_row "Heartbeats" "$(get_median "${heartbeat_rates[@]}"), $(get_median "${heartbeat_ratios[@]}") x nginx (rounds: ${heartbeat_ratios[*]})"
  print_row "Counts" "$(get_median "${count_ratios[@]}") x nginx (rounds: ${count_ratios[*]})"
  stop_background_processes
}

bench_heartbeats() {
  # The fleet gets no heartbeats while nginx is measured.
  local long_timeout_flags=(--silent-after 1m --dead-after 2m)
  start_registry "${long_timeout_flags[@]}"
  start_nginx "return 204;"
  compare_with_nginx "Plain HTTP" "$nginx_url"

  SLICEWATCH_REGISTRY_LISTEN=0.0.0.0:0 start_registry "${long_timeout_flags[@]}"
  start_nginx "ssl_protocols TLSv1.3; ssl_certificate $state_directory/tls/ca.pem; ssl_certificate_key $state_directory/tls/key.pem;
    return 204;" ssl
  compare_with_nginx "TLS 1.3" "${nginx_url/http/https}"
}
