# shellcheck shell=bash
# End-to-end test of each installation method: "hub" and "node" join as the two workers of one slice.
# Neither machine has GCC 16's libraries.

: "${temporary_directory:?}"

check_slice_becomes_ready() {
  local join_string
  join_string=$(run_on hub slicewatch join-token)
  assert_output '^This host reports to' run_on node slicewatch join "$join_string"
  wait_for_output '^broken.*worker 0' run_on hub slicewatch slice pair
  assert_output '^This host reports to' run_on hub slicewatch join "$join_string"
  wait_for_output '^ready' run_on hub slicewatch slice pair
  wait_for_output '192.0.2.1,192.0.2.2' run_on hub slicewatch run --type v4-16 -- printenv SLICEWATCH_HOSTS
}

check_two_hosts_from_packages() {
  print_step "Two hosts join from the packages, and their slice is ready"
  local machine worker_id=0
  for machine in hub node; do
    attach_fake_chips "$machine" 0x1ae0 0x005e 0xff0000 tpu 4
    printf '%s\n' SYSTEMD_DEVICE_VERIFY_SYSFS=0 TPU_ACCELERATOR_TYPE=v4-16 TPU_NAME=pair "TPU_WORKER_ID=$((worker_id++))" \
      >"$temporary_directory/$machine/etc/default/slicewatch-agent"
    install_package "$machine" agent first
  done
  install_package hub registry first
  check_slice_becomes_ready
  run_quietly run_on node dpkg --purge slicewatch-agent slicewatch
  run_quietly run_on hub dpkg --purge slicewatch-agent slicewatch-registry slicewatch
}

# The steps of "Without packages" in docs/install.md.
check_two_hosts_from_cmake_install() {
  print_step "Two hosts join after cmake --install, and their slice is ready"
  local machine
  for machine in hub node; do
    run_quietly env DESTDIR="$temporary_directory/$machine" cmake --install build --prefix /usr/local --strip
    run_quietly run_on "$machine" sh -c 'systemd-sysusers && systemd-tmpfiles --create slicewatch-agent.conf &&
      systemctl enable --now slicewatch-agent'
  done
  run_quietly run_on hub sh -c 'install -D -m 644 -t /etc/slicewatch /usr/local/share/slicewatch/registry.toml &&
    systemctl enable --now slicewatch-registry'
  check_slice_becomes_ready
}
