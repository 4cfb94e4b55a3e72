# shellcheck shell=bash disable=SC2154 # the benchmark files share variables
# The agent's CPU time, memory and latency. Each change is made just after a probe, so its latency is near the maximum.

measure_footprint() {
  local initial_cpu_nanoseconds seconds=30
  sleep 2
  initial_cpu_nanoseconds=$(get_cpu_nanoseconds "$agent_pid")
  sleep "$seconds"
  print_row "CPU over $seconds s" "$(calculate %.3f "($(get_cpu_nanoseconds "$agent_pid") - $initial_cpu_nanoseconds) / 1e7 / $seconds")% of a core"
  print_row "Memory" "$(get_memory_mib "$agent_pid" Rss) MiB resident, $(get_memory_mib "$agent_pid" Anonymous) MiB of it anonymous"
}

make_tpu_vm() {
  make_host 0x1ae0 0x005e 0xff0000 tpu 4
  set_metadata attributes/accelerator-type v4-8
  start_registry
}

# Starts a process that opens a chip at SIGUSR1 and closes it at SIGUSR2. Sets holder_pid.
# With the argument "true", the process opens a private copy of the device node, as in a container.
start_holder() {
  [[ -e $host_root/dev/never ]] || mkfifo "$host_root/dev/never"
  # shellcheck disable=SC2016 # for the inner shell
  start_on_host bash -c 'if "$0"; then touch "$1" && mount --bind "$1" /dev/accel0; fi
    for _ in {1..100}; do exec {file}</dev/null; done
    trap "exec 3</dev/accel0" USR1; trap "exec 3<&-" USR2
    while true; do read -rt 0.01 <>/dev/never; done' "$1" "$temporary_directory/private-node"
  holder_pid=$!
}

measure_tpu_host() {
  echo "Agent on an idle TPU VM"
  make_tpu_vm
  start_holder false
  measure_state_delay "From start to ready" ready start_agent
  measure_state_delay "From a chip opened to in use" in_use kill -USR1 "$holder_pid"
  measure_state_delay "From a chip lost, with no event, to broken" broken rm "$host_root/dev/accel3"
  touch "$host_root/dev/accel3"
  kill -USR2 "$holder_pid"
  wait_for_count ready 1
  measure_state_delay "From frozen to uncertain" uncertain kill -STOP "$agent_pid"
  kill -CONT "$agent_pid"
  measure_footprint
}

measure_tls() {
  echo "Agent on an idle TPU VM, over TLS"
  SLICEWATCH_REGISTRY_LISTEN=0.0.0.0:0 make_tpu_vm
  start_agent --pin "$(<"$state_directory/tls/pin")"
  wait_until slicewatch slice "$(hostname)"
  measure_footprint
}

# start_idle_processes PERIOD_SECONDS    Starts 2,000 processes with 50 open files each, which wake once per period.
start_idle_processes() {
  rm -f "$temporary_directory/idle-processes"
  [[ -e $host_root/dev/never ]] || mkfifo "$host_root/dev/never"
  # shellcheck disable=SC2016 # for the inner shell
  start_background bash -c 'for _ in {1..46}; do exec {file}</dev/null; done; exec 9<>"$1"
    for _ in {1..2000}; do while true; do read -rt "$0" -u 9; done & done
    trap "kill \$(jobs -p)" TERM; echo up; wait' "$1" "$host_root/dev/never" >"$temporary_directory/idle-processes"
  wait_until test -s "$temporary_directory/idle-processes"
}

measure_waking_processes() {
  echo "The same, with every process waking each second"
  make_tpu_vm
  start_holder true
  start_idle_processes 1
  start_agent
  wait_for_count ready 1
  measure_footprint
  for _ in 1 2 3; do
    measure_state_delay "From a chip opened in an old container to in use" in_use kill -USR1 "$holder_pid"
    kill -USR2 "$holder_pid"
    wait_for_count ready 1
  done
}

measure_many_processes() {
  echo "Agent on a TPU VM with 2,000 more processes and 100,000 more open files"
  make_tpu_vm
  start_holder true
  local container_pid=$holder_pid
  start_holder false
  start_idle_processes 600
  start_agent
  wait_for_count ready 1
  measure_footprint
  measure_state_delay "From a chip opened to in use" in_use kill -USR1 "$holder_pid"
  kill -USR2 "$holder_pid"
  wait_for_count ready 1
  measure_state_delay "The same, by an old container beside idle ones" in_use kill -USR1 "$container_pid"
}

measure_gpu_host() {
  echo "Agent on a host with 8 GPUs and the fake NVML, without its children"
  build_fake_nvml "$temporary_directory/nvml.so"
  make_host 0x10de 0x2330 0x030200 nvidia 8
  start_registry
  measure_state_delay "From start to ready" ready start_agent --nvml-library "$temporary_directory/nvml.so"
  measure_state_delay "From an ECC error to broken" broken dd status=none of="$host_root/nvml/0000:00:13.0" <<<"ecc 1"
  rm "$host_root/nvml/0000:00:13.0"
  wait_for_count ready 1
  measure_state_delay "From a hung driver to uncertain" uncertain dd status=none of="$host_root/nvml/library" <<<"hang init"
  rm "$host_root/nvml/library"
  measure_footprint
}

bench_agent() {
  local measure
  if ((EUID != 0)); then
    echo "Skipped the agent benchmark, which needs root."
    return
  fi
  for measure in measure_tpu_host measure_tls measure_many_processes measure_waking_processes measure_gpu_host; do
    "$measure"
    stop_background_processes
  done
}
