# shellcheck shell=bash disable=SC2154 # the benchmark files share variables
# The time from the leader's exit until the standby serves correct verdicts, with a single-member etcd.

has_ready_slice_count() { [[ $(count_slices ready 2>/dev/null) == "$1" ]]; }

# measure_failover HOSTS SLICES SIGNAL    The hosts have the URLs of both registries.
measure_failover() {
  local leader_pid leader_url start_ms state_directory=$state_directory
  start_etcd
  start_registry --etcd "$etcd_url"
  leader_pid=$registry_pid leader_url=$registry_url state_directory=$temporary_directory/slicewatch/standby
  start_background slicewatch-registry --state-dir "$state_directory" --etcd "$etcd_url" 2>/dev/null
  wait_until test -s "$state_directory/store"
  local standby_url
  standby_url=$(cut -d , -f 1 "$state_directory/running")
  registry_url=$leader_url,$standby_url start_load sim "v5p-128:$2" --connections "$(($1 < 1000 ? $1 : 1000))"
  wait_until has_ready_slice_count "$2"
  start_ms=$(get_time_ms)
  kill "-$3" "$leader_pid"
  wait "$leader_pid" 2>/dev/null || true
  registry_url=$standby_url
  wait_until has_ready_slice_count "$2"
  print_row "$1 hosts, SIG$3" "$(($(get_time_ms) - start_ms)) ms"
  reset_bench
}

bench_failover() {
  echo "From the leader's exit until the standby reports every slice ready"
  measure_failover 96 6 KILL
  measure_failover 96 6 TERM
  measure_failover 10000 625 KILL
  measure_failover 100000 6250 KILL
}
