# shellcheck shell=bash disable=SC2154,SC2034 # the benchmark files share variables
# The same measurements for etcd, Consul and Ray, if they are on the PATH. scripts/bench runs this in a network
# namespace that has only loopback.

# measure_peer_footprint NAME PID
measure_peer_footprint() {
  local agent_pid=$2
  echo "$1, idle"
  measure_footprint
}

# time_until TITLE COMMAND...
time_until() {
  local start_ms
  start_ms=$(get_time_ms)
  timeout_seconds=120 wait_until "${@:2}"
  print_row "$1" "$(($(get_time_ms) - start_ms)) ms"
}

measure_etcd() {
  local initial_cpu_nanoseconds calls=30000 rate
  start_etcd
  curl --silent --noproxy '*' --data '{"ID": 1, "TTL": 600}' "$etcd_url/v3/lease/grant" >/dev/null
  # A gRPC frame that renews lease 1.
  printf '\0\0\0\0\2\10\1' >"$temporary_directory/keepalive"
  initial_cpu_nanoseconds=$(get_cpu_nanoseconds "$etcd_pid")
  h2load -n "$calls" -c 64 -H 'content-type: application/grpc' -d "$temporary_directory/keepalive" \
    "$etcd_url/etcdserverpb.Lease/LeaseKeepAlive" | grep -q "$calls succeeded"
  rate=$(calculate %.0f "$calls * 1e9 / ($(get_cpu_nanoseconds "$etcd_pid") - $initial_cpu_nanoseconds)")
  echo "etcd $(etcd --version | awk 'NR == 1 { print $3 }')"
  print_row "Keep-alives by gRPC per CPU-second" "$rate"
}

has_consul_check_count() { curl --silent --noproxy '*' "http://127.0.0.1:8500/v1/health/state/$1" | jq -e "length == $2"; }

measure_consul() {
  local node role
  for node in 1 2 3; do
    role='retry_join = ["127.0.0.1"]'
    ((node > 1)) || role='server = true, bootstrap_expect = 1'
    start_background env CHECKPOINT_DISABLE=1 consul agent -data-dir "$temporary_directory/consul$node" -node "n$node" -bind "127.0.0.$node" \
      -client "127.0.0.$node" -hcl "$role" -hcl 'disable_update_check = true, disable_anonymous_signature = true, ports { dns = -1 }' \
      >"$temporary_directory/consul.log"
  done
  wait_until has_consul_check_count passing 3
  measure_peer_footprint "A client of $(consul version | head -n 1)" "${background_pids[0]}"
  kill -STOP "${background_pids[0]}"
  time_until "From frozen to critical" has_consul_check_count critical 1
  # A Consul agent that was stopped may never finish a graceful shutdown.
  kill -KILL "${background_pids[@]}"
}

# start_ray_node WORKER OPTIONS...    A host of a v4-16, as `slicewatch export ray` would describe it.
start_ray_node() {
  local labels=ray.io/tpu-slice-name=a,ray.io/tpu-worker-id=$1,ray.io/tpu-pod-type=v4-16,ray.io/tpu-topology=2x2x2
  start_background env TPU_NAME=a ray start "${@:2}" --block --node-ip-address 127.0.0.2 --object-store-memory 100000000 --num-cpus 1 \
    --labels "$labels,ray.io/accelerator-type=TPU-V4" --resources "{\"TPU\": 4, \"a\": 1, \"TPU-v4-16-head\": $((1 - $1))}" \
    >"$temporary_directory/ray-$1.log" 2>&1
  wait_until grep -q "runtime started" "$temporary_directory/ray-$1.log"
}

# time_ray_statement PYTHON CALLS STATEMENT [CLEAN-UP]
time_ray_statement() {
  "$1" - 2>"$temporary_directory/ray-client.log" <<END | tail -n 1
import ray, ray.util.tpu, statistics, time
ray.init(_node_ip_address="127.0.0.2", log_to_driver=False)
times: list[float] = []
for _ in range($2):
    start_time = time.monotonic()
    $3
    times.append(time.monotonic() - start_time)
    ${4:-}
print(f"{1000 * statistics.median(times):.2f} ms")
END
}

measure_ray() {
  local python raylet start_ms
  python=$(dirname "$(command -v ray)")/python
  if grep -q 'metadata\.google\.internal\|169\.254\.169\.254' \
    "$(dirname "$python")"/../lib/python3*/site-packages/ray/{_private/accelerators/tpu.py,_common/usage/usage_lib.py}; then
    echo "Skipped Ray: point the metadata addresses in its tpu.py and usage_lib.py at loopback first."
    return
  fi
  export RAY_USAGE_STATS_ENABLED=0 RAY_TMPDIR=$temporary_directory RAY_ADDRESS=127.0.0.2:6379 GCE_METADATA_HOST=127.0.0.1:9
  start_ray_node 0 --head --include-dashboard=false
  start_ms=$(get_time_ms)
  start_ray_node 1 --address "$RAY_ADDRESS"
  start_ms=$(($(get_time_ms) - start_ms))
  raylet=$(pgrep --parent "${background_pids[0]}" --exact raylet)
  measure_peer_footprint "The raylet of $(ray --version)" "$raylet"
  print_row "From ray start to a running node" "$start_ms ms"
  print_row "Listing 2 nodes" "$(time_ray_statement "$python" 500 'ray.nodes()')"
  print_row "Reserving a slice of 2 hosts" "$(time_ray_statement "$python" 15 \
    'held = ray.util.tpu.slice_placement_group("2x2x2", "v4"); ray.get(held.placement_group.ready())' 'held.shutdown()')"
  kill -STOP "$raylet"
  time_until "From frozen to dead" grep -rq "has been marked dead" "$temporary_directory/ray/session_latest/logs/gcs_server.out"
  kill -CONT "$raylet"
}

bench_peers() {
  local peer program
  for peer in etcd:h2load consul:consul ray:ray; do
    program=${peer#*:}
    if command -v "$program" >/dev/null; then
      "measure_${peer%:*}"
      stop_background_processes
    else
      echo "Skipped ${peer%:*}, as $program is not installed."
    fi
  done
}
