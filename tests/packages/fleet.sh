# shellcheck shell=bash
# Tests from install to purge on two containers under systemd: "hub" has the registry, and "node" an agent and a fake TPU.

: "${temporary_directory:?}"

install_package() { run_quietly run_on "$1" sh -c "dpkg --install --force-confold /debs/$3/slicewatch_*.deb /debs/$3/slicewatch-$2_*.deb"; }
get_unit_property() { run_on "$1" systemctl show --value --property "$3" "slicewatch-$2"; }
show_slice() { run_on hub slicewatch slice node "$@"; }
count_generated_keys() { run_on hub journalctl --unit slicewatch-registry | grep --count 'new key'; }
run_as_nobody() { run_on "$1" setpriv --reuid nobody --regid nogroup --clear-groups env HOME=/tmp/nobody "${@:2}"; }

# Creates a "next" version: the same packages with a higher version number and changed settings files.
prepare_debs() {
  local deb
  mkdir -p "$temporary_directory"/debs/{first,next}
  cp dist/*.deb "$temporary_directory/debs/first/"
  for deb in dist/*.deb; do
    dpkg-deb --raw-extract "$deb" "$temporary_directory/unpacked"
    sed -i '/^Version:/s/$/.1/' "$temporary_directory/unpacked/DEBIAN/control"
    find "$temporary_directory/unpacked" -name '*.toml' -exec sed -i '1i # Newer.' {} +
    run_quietly dpkg-deb -Znone --build "$temporary_directory/unpacked" "$temporary_directory/debs/next/"
    rm -r "$temporary_directory/unpacked"
  done
}

# attach_fake_chips MACHINE VENDOR DEVICE CLASS DRIVER CHIPS
attach_fake_chips() {
  bus=/srv/$5
  make_chips "$temporary_directory/$1$bus" "${@:2}"
  run_on "$1" sh -ec "mount --bind $bus/sys/devices /sys/devices; mount --bind $bus/sys/bus /sys/bus
    rm -f /dev/accel*; install -m 666 $bus/dev/* /dev/"
}

check_install_and_join() {
  print_step "An agent that has not joined runs, and reports that status"
  attach_fake_chips node 0x1ae0 0x005e 0xff0000 accel 4
  printf '%s\n' SYSTEMD_DEVICE_VERIFY_SYSFS=0 TPU_ACCELERATOR_TYPE=v4-8 >"$temporary_directory/node/etc/default/slicewatch-agent"
  install_package node agent first
  wait_for_output 'has not joined' get_unit_property node agent StatusText
  assert_output 'has not joined' run_in_network_namespace node curl --silent --noproxy '*' http://127.0.0.1:7421/v1/status

  print_step "One command on the registry and one on the host"
  install_package hub registry first
  join=$(run_on hub slicewatch join-token --name nodes)
  assert_output '^This host reports to https://192.0.2.1:7420' run_on node slicewatch join "$join"
  assert_output 'node .* alive' run_on hub slicewatch hosts
  wait_for_output 'node .* 192.0.2.2 +alive' run_on hub slicewatch hosts
  wait_for_output '^ready' show_slice
  wait_for_output '^1 host; 1 slice, 1 intact, 1 ready' get_unit_property hub registry StatusText

  print_step "A user joins from another machine, and curl trusts the registry"
  assert_output 'as the reader ann' run_as_nobody node slicewatch join "$(run_on hub slicewatch join-token --role reader --name ann)"
  assert_output '1 ready' run_as_nobody node slicewatch slices
  assert_output 'not for root' run_on node slicewatch join "$(run_on hub slicewatch join-token --role admin)"
  assert_output '"ok"' run_in_network_namespace node curl --silent --show-error --noproxy '*' \
    --cacert "$temporary_directory/hub/var/lib/slicewatch-registry/tls/ca.pem" https://192.0.2.1:7420/healthz
}

check_sandbox() {
  print_step "Neither service is root, and both are sandboxed"
  assert_output '^slicewatch-agent$' run_on node stat --format %U "/proc/$(get_unit_property node agent MainPID)"
  assert_output '^slicewatch-registry$' run_on hub stat --format %U "/proc/$(get_unit_property hub registry MainPID)"
  run_quietly run_on node systemd-analyze security --threshold 35 slicewatch-agent
  run_quietly run_on hub systemd-analyze security --threshold 18 slicewatch-registry

  print_step "The agent sees another user's holder, and a mark"
  run_quietly run_on node systemd-run --unit holder --uid nobody sh -c 'exec sleep 600 </dev/accel2'
  wait_for_output 'held by sleep' show_slice
  run_on node systemctl stop holder
  echo 'state = "cordoned"' | run_on node tee /run/slicewatch/marks/test >/dev/null
  wait_for_output '^draining' show_slice
  run_on node rm /run/slicewatch/marks/test
  wait_for_output '^ready' show_slice

  print_step "The agent receives udev events"
  # libudev opens its monitor only if /run/udev/control exists.
  run_on node install -D /dev/null /run/udev/control
  # Without an event, a changed vendor id is detected only by the full scan, a minute after the start.
  run_on node systemctl restart slicewatch-agent
  sleep 1
  echo 0x8086 >"$temporary_directory/node$bus/sys/devices/pci0000:00/0000:00:13.0/vendor"
  sleep 2.5
  assert_output '^ready' show_slice
  send_udev_event
  wait_for_output 'has 3 of 4 chips' show_slice
  echo 0x1ae0 >"$temporary_directory/node$bus/sys/devices/pci0000:00/0000:00:13.0/vendor"
  send_udev_event
  wait_for_output '^ready' show_slice
}

# Sends to udev's netlink group in place of udevd, which does not run in a container.
send_udev_event() {
  # shellcheck disable=SC2016 # Perl
  run_on node perl -e 'socket(my $udev, 16, 2, 15) or die $!; my $path = "/devices/pci0000:00/0000:00:13.0";
    send($udev, "change\@$path\0ACTION=change\0DEVPATH=$path\0SUBSYSTEM=pci\0SEQNUM=1\0", 0, pack("SSLL", 16, 0, 0, 2))'
}

check_recovery() {
  local machine_and_service machine service previous_value
  for machine_and_service in "node agent" "hub registry"; do
    read -r machine service <<<"$machine_and_service"
    print_step "The $service restarts after each of 7 kills"
    for _ in 1 2 3 4 5 6 7; do
      previous_value=$(get_unit_property "$machine" "$service" NRestarts)
      run_on "$machine" systemctl kill --kill-who main --signal KILL "slicewatch-$service"
      wait_for_output "^$((previous_value + 1))$" get_unit_property "$machine" "$service" NRestarts
      wait_for_output '^running$' get_unit_property "$machine" "$service" SubState
    done
    wait_for_output '^ready' show_slice

    print_step "The watchdog restarts the $service only when it hangs"
    mkdir -p "$temporary_directory/$machine/etc/systemd/system/slicewatch-$service.service.d"
    printf '[Service]\nWatchdogSec=3\nTimeoutAbortSec=1\n' \
      >"$temporary_directory/$machine/etc/systemd/system/slicewatch-$service.service.d/test.conf"
    run_on "$machine" sh -c "systemctl daemon-reload && systemctl restart slicewatch-$service"
    previous_value=$(get_unit_property "$machine" "$service" MainPID)
    sleep 4
    run_on "$machine" systemctl reload "slicewatch-$service"
    assert_output "^$previous_value$" get_unit_property "$machine" "$service" MainPID
    run_on "$machine" systemctl kill --kill-who main --signal STOP "slicewatch-$service"
    wait_for_output 'Watchdog timeout' run_on "$machine" journalctl --unit "slicewatch-$service"
    run_on "$machine" sh -c "rm -r /etc/systemd/system/slicewatch-$service.service.d && systemctl daemon-reload"
    wait_for_output '^running$' get_unit_property "$machine" "$service" SubState
    wait_for_output '^ready' show_slice
  done

  print_step "The journal has priorities, and no secrets"
  assert_output 'has not joined' run_on node journalctl --unit slicewatch-agent --priority warning
  assert_output_lacks 'reporting to' run_on node journalctl --unit slicewatch-agent --priority warning
  for machine in hub node; do
    assert_output_lacks 'sw(t|j1)_[[:alnum:]]' run_on "$machine" sh -c 'journalctl --all; systemctl status "slicewatch-*" | cat'
  done
}

check_upgrade() {
  print_step "An upgrade keeps settings, state and identity, and the slice stays ready"
  local previous_value agent
  echo 'oops' >>"$temporary_directory/hub/etc/slicewatch/registry.toml"
  assert_output 'failed' run_on hub systemctl reload slicewatch-registry
  wait_for_output 'keeping the old settings' get_unit_property hub registry StatusText
  sed -i '$d' "$temporary_directory/hub/etc/slicewatch/registry.toml"
  # On a slow machine, a restart takes longer than the default silent_after of 1.5 s.
  echo 'silent_after = "4s"' >>"$temporary_directory/hub/etc/slicewatch/registry.toml"
  sed -i 's/^#team/team/' "$temporary_directory/node/etc/slicewatch/agent.toml"
  run_on hub systemctl reload slicewatch-registry
  run_on node systemctl reload slicewatch-agent
  wait_for_output 'team=vision' run_on hub slicewatch host node
  previous_value=$(show_slice --json) agent=$(get_unit_property node agent MainPID)
  sleep 1
  install_package node agent next
  [[ $(get_unit_property node agent MainPID) != "$agent" ]] || fail "the old agent still runs"
  wait_for_output 'reporting to' get_unit_property node agent StatusText
  [[ $(show_slice --json) == "$previous_value" ]] || fail "the verdict changed from $previous_value to $(show_slice --json)"

  install_package hub registry next
  wait_for_output '^ready' show_slice
  assert_output 'team=vision' run_on hub slicewatch host node
  assert_output 'silent_after = "4s"' run_on hub cat /etc/slicewatch/registry.toml
  assert_output '1 ready' run_as_nobody node slicewatch slices
  assert_output '^1$' count_generated_keys
}

check_gpu_host() {
  print_step "On a GPU host, the agent runs NVML and reads the kernel log"
  attach_fake_chips node 0x10de 0x2330 0x030200 nvidia 1
  mkdir "$temporary_directory/node/srv/nvml"
  build_fake_nvml "$temporary_directory/node/srv/nvml/library.so"
  echo "ecc 2" >"$temporary_directory/node/srv/nvml/0000:00:10.0"
  printf '%s\n' SYSTEMD_DEVICE_VERIFY_SYSFS=0 FAKE_NVML_DIR=/srv/nvml SLICEWATCH_NVML_LIBRARY=/srv/nvml/library.so \
    >"$temporary_directory/node/etc/default/slicewatch-agent"
  run_on node sh -c 'rm -f /dev/kmsg && mknod -m 644 /dev/kmsg c 1 11 && systemctl restart slicewatch-agent'
  wait_for_output 'ECC' run_on hub slicewatch host node
  assert_output '/dev/kmsg' run_on node ls -l "/proc/$(get_unit_property node agent MainPID)/fd"
  assert_output_lacks 'unreadable' run_on hub slicewatch host node --json
}

check_removal() {
  print_step "Removing keeps the data"
  run_quietly run_on node dpkg --remove slicewatch-agent slicewatch
  run_quietly run_on hub dpkg --remove slicewatch-registry slicewatch
  assert_output '^inactive$' get_unit_property node agent ActiveState
  assert_output '^inactive$' get_unit_property hub registry ActiveState
  install_package hub registry next
  install_package node agent next
  wait_for_output '1 host: 1 alive' run_on hub slicewatch hosts
  assert_output '^1$' count_generated_keys

  print_step "Purging deletes it"
  run_quietly run_on node dpkg --purge slicewatch-agent slicewatch
  run_quietly run_on hub dpkg --purge slicewatch-registry slicewatch
  run_on node rm /etc/default/slicewatch-agent
  for machine in hub node; do assert_output_lacks slicewatch run_on "$machine" find /etc /usr /var/lib /run -xdev -name 'slicewatch*'; done
}
