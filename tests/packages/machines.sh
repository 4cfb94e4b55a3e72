# shellcheck shell=bash disable=SC2154 # scripts/common.sh sets background_pids
# Debian containers that boot systemd, on an isolated network, and assertions on command output.

: "${temporary_directory:?}"
declare -A init_pids

make_image() {
  [[ ! -e $1/.complete ]] || return 0
  rm -rf "$1"
  debootstrap --variant=minbase --include=systemd,systemd-sysv,udev,dbus,curl,libsqlite3-0 \
    "${PACKAGE_TEST_SUITE:-bookworm}" "$1" >"$temporary_directory/debootstrap.log" 2>&1 || fail "$(tail "$temporary_directory/debootstrap.log")"
  : >"$1/etc/machine-id"
  touch "$1/.complete"
}

# Each container's systemd needs a separate control group. If the host runs systemd, nspawn requests one from it.
run_nspawn() {
  local root
  [[ ! -d /run/systemd/system ]] || exec systemd-nspawn "$@"
  for root in $(list_cgroup_roots); do
    mkdir -p "$root/slicewatch-test-$$/$BASHPID"
    echo "$BASHPID" >"$root/slicewatch-test-$$/$BASHPID/cgroup.procs"
  done
  exec systemd-nspawn --keep-unit "$@"
}

list_cgroup_roots() { awk '$3 == "cgroup2" || $4 ~ /name=systemd/ { print $2 }' /proc/mounts; }

remove_cgroups() {
  local root
  for root in $(list_cgroup_roots); do find "$root/slicewatch-test-$$" -depth -type d -delete 2>/dev/null || true; done
}

# boot_container NAME IMAGE
boot_container() {
  cp -a "$2" "$temporary_directory/$1"
  echo "$1" >"$temporary_directory/$1/etc/hostname"
  cp -r "$temporary_directory/debs" "$temporary_directory/$1/"
  start_background run_nspawn --quiet --directory "$temporary_directory/$1" --machine "slicewatch-test-$1-$$" \
    --private-network --capability CAP_SYSLOG --register=no --console=pipe --link-journal=no --boot \
    </dev/null >"$temporary_directory/$1.log" 2>&1
  wait_until pgrep --parent "${background_pids[0]}" --exact systemd || fail "$(<"$temporary_directory/$1.log")"
  init_pids[$1]=$(pgrep --parent "${background_pids[0]}" --exact systemd)
  wait_until run_on "$1" systemctl is-active multi-user.target
  # On GCE, an agent would otherwise query the real metadata server.
  run_on "$1" sh -c '[ ! -d /sys/class/dmi ] || mount -t tmpfs none /sys/class/dmi'
}

# run_on NAME COMMAND...
run_on() { nsenter --all --target "${init_pids[$1]}" env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "${@:2}"; }
run_in_network_namespace() { nsenter --net --target "${init_pids[$1]}" "${@:2}"; }

# connect_containers NAME ADDRESS NAME ADDRESS
connect_containers() {
  run_in_network_namespace "$1" ip link add eth0 type veth peer name eth0 netns "${init_pids[$3]}"
  while (($# > 0)); do
    run_in_network_namespace "$1" ip address add "$2/24" dev eth0
    run_in_network_namespace "$1" ip link set eth0 up
    shift 2
  done
}

print_step() { echo "== $*"; }

fail() {
  local name
  echo "FAILED: $*" >&2
  for name in "${!init_pids[@]}"; do run_on "$name" journalctl --no-pager --lines 25 --unit 'slicewatch-*' >&2 || true; done
  exit 1
}

# The next three functions take an extended regular expression, then the command whose output it is matched against.
assert_output() {
  local output
  output=$("${@:2}" 2>&1) || true
  [[ $output =~ $1 ]] || fail "expected /$1/ from '${*:2}', but got: $output"
}

assert_output_lacks() {
  local output
  output=$("${@:2}" 2>&1) || fail "'${*:2}' failed: $output"
  [[ ! $output =~ $1 ]] || fail "'${*:2}' printed ${BASH_REMATCH[0]}: $output"
}

wait_for_output() {
  local deadline=$((SECONDS + 20))
  until [[ $("${@:2}" 2>&1) =~ $1 ]] || ((SECONDS > deadline)); do sleep 0.1; done
  ((SECONDS <= deadline)) || assert_output "$@"
}

run_quietly() { "$@" >"$temporary_directory/last.log" 2>&1 || fail "'$*': $(<"$temporary_directory/last.log")"; }
