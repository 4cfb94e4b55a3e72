# shellcheck shell=bash disable=SC2154,SC2034 # the benchmark files share variables
# A fake machine for the agent: a mount namespace with its own /sys and /dev, and nginx as the metadata server.

source tests/packages/fake_chips.sh

# make_host VENDOR DEVICE CLASS DRIVER CHIPS    Sets host_root.
make_host() {
  host_root=$temporary_directory/host
  rm -rf "$host_root" "$temporary_directory/slicewatch"
  mkdir -p "$host_root"/{driver,nvml,computeMetadata/v1/instance/{attributes,network-interfaces/0}}
  make_chips "$host_root" "$@"
  touch "$host_root/dev/null"
  set_metadata id 1
  set_metadata network-interfaces/0/ip 192.0.2.4
  set_metadata preempted FALSE
  set_metadata maintenance-event NONE
  # Like GCE, nginx delays a request with wait_for_change. auth_delay is its only directive that delays a response.
  start_nginx "root $host_root; add_header Metadata-Flavor Google always; set \$realm off;
    if (\$arg_wait_for_change) { set \$realm held; }
    auth_basic \$realm; auth_basic_user_file /dev/null; auth_delay 60s; error_page 401 = @unchanged;
    location @unchanged { auth_basic off; }"
}

set_metadata() { echo "$2" >"$host_root/computeMetadata/v1/instance/$1"; }

# Starts a command on the fake host. Mounting, and reading other users' file descriptors, need root.
start_on_host() {
  # shellcheck disable=SC2016 # for the inner shell
  start_background env GCE_METADATA_HOST="${nginx_url#http://}" SYSTEMD_DEVICE_VERIFY_SYSFS=0 FAKE_NVML_DIR="$host_root/nvml" \
    unshare --mount sh -c 'for directory in sys dev; do mount --bind "$0/$directory" "/$directory" || exit; done
      mount --bind "$0/driver" /proc/driver && exec "$@"' "$host_root" "$@"
}

# Sets agent_pid.
start_agent() {
  start_on_host slicewatch-agent --registry "$registry_url" --token-file "$state_directory/tokens/agent" --listen 127.0.0.1:0 \
    --state-dir "$temporary_directory/slicewatch/agent" --mark-dirs "$host_root/marks" "$@" 2>"$temporary_directory/agent.log"
  agent_pid=$!
}

# wait_for_count STATE COUNT    Polls from the shell, because starting a client would add to the measured latency.
wait_for_count() {
  local socket response="" deadline=$((SECONDS + 200)) token
  token=$(<"$state_directory/tokens/reader")
  until [[ $response == *"\"$1\":$2"* ]]; do
    ((SECONDS < deadline)) || return 1
    exec {socket}<>"/dev/tcp/127.0.0.1/${registry_url##*:}"
    printf 'GET /v1/counts HTTP/1.0\r\nAuthorization: Bearer %s\r\n\r\n' "$token" >&"$socket"
    read -r -d '' -u "$socket" response || true
    exec {socket}>&-
    sleep 0.002
  done
}

# measure_state_delay TITLE STATE COMMAND...    Prints the time from COMMAND until the slice is in STATE.
measure_state_delay() {
  local start_ms
  start_ms=$(get_time_ms)
  "${@:3}"
  wait_for_count "$2" 1
  print_row "$1" "$(($(get_time_ms) - start_ms)) ms"
}
