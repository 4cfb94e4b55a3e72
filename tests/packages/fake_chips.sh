# shellcheck shell=bash
# Shared with the benchmarks.

# Creates the sys/ and dev/ trees of a machine with CHIPS accelerator chips.
# make_chips ROOT_DIRECTORY VENDOR DEVICE CLASS DRIVER CHIPS
make_chips() {
  local chip device
  mkdir -p "$1"/{dev,"sys/bus/pci/drivers/$5",sys/bus/pci/devices}
  for ((chip = 0; chip < $6; ++chip)); do
    device=$1/sys/devices/pci0000:00/0000:00:1$chip.0
    mkdir -p "$device"
    echo "$2" >"$device/vendor"
    echo "$3" >"$device/device"
    echo "$4" >"$device/class"
    touch "$device/uevent" "$1/dev/accel$chip"
    ln -sr "$1/sys/bus/pci" "$device/subsystem"
    ln -sr "$1/sys/bus/pci/drivers/$5" "$device/driver"
    ln -sr "$device" "$1/sys/bus/pci/devices/"
  done
}

# build_fake_nvml OUTPUT_FILE
build_fake_nvml() {
  "$CXX" -std=c++23 -I . -shared -fPIC -static-libstdc++ -static-libgcc tests/nvml/fake_nvml.cpp -o "$1"
}
