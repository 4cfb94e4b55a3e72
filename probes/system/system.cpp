#include "probes/system/system.h"

#include <sys/sysinfo.h>

#include "os/clock.h"
#include "os/files.h"
#include "os/network.h"
#include "os/state_dir.h"

namespace slicewatch {
namespace {

std::string read_mac_address() {
  const Path interfaces_directory = "/sys/class/net";
  std::string lowest_address;
  for (const auto& name : list_directory(interfaces_directory)) {
    // Virtual interfaces are transient, and the USB link to the BMC has the same address on every board.
    const std::string bus = read_link_basename(interfaces_directory / name / "device/subsystem");
    if (bus.empty() || bus == "usb" || read_trimmed_file(interfaces_directory / name / "addr_assign_type") != "0")
      continue;
    const std::string address = read_trimmed_file(interfaces_directory / name / "address");
    if (!address.empty() && (lowest_address.empty() || address < lowest_address)) lowest_address = address;
  }
  return lowest_address;
}

}  // namespace

SystemFacts read_system_facts() {
  struct sysinfo system_info{};
  sysinfo(&system_info);
  const auto addresses = read_addresses();
  return {.hostname = read_hostname(),
          .address = addresses.empty() ? "" : addresses.front(),
          .cpu_count = get_nprocs(),
          .memory_bytes = static_cast<std::int64_t>(system_info.totalram) * system_info.mem_unit,
          .wall_time = get_wall_time()};
}

MachineIdentity read_machine_identity() {
  return {.machine_id = read_trimmed_file("/etc/machine-id"),
          .product_uuid = to_lower(read_trimmed_file("/sys/class/dmi/id/product_uuid")),
          .mac_address = read_mac_address(),
          .hostname = read_hostname()};
}

Variables read_tpu_environment() {
  // The *_PROCESS_* variables are omitted, because frameworks rewrite them to describe a single process.
  Variables variables;
  for (const char* name : {"TPU_NAME", "TPU_WORKER_ID", "TPU_ACCELERATOR_TYPE", "TPU_TOPOLOGY", "TPU_WORKER_HOSTNAMES",
                           "TPU_HOST_BOUNDS", "TPU_CHIPS_PER_HOST_BOUNDS", "HOST_BOUNDS", "CHIPS_PER_HOST_BOUNDS"}) {
    // Docker's --env-file does not strip quotes.
    variables[name] = trim(get_environment_variable(name), " \t\r\n'\"");
  }
  return variables;
}

std::string read_boot_id() { return read_trimmed_file("/proc/sys/kernel/random/boot_id"); }

void SystemProbe::read(const bool& has_declared_address, const Publish& publish) {
  const SystemFacts facts = read_system_facts();
  has_address_ = has_declared_address || !facts.address.empty();
  publish(facts);
}

Millis SystemProbe::get_next_delay(Millis period) {
  const bool is_booting = get_monotonic_time().time_since_epoch() < std::chrono::minutes(5);
  const Millis retry_delay = std::exchange(retry_delay_, std::min(retry_delay_ * 5 / 4, period));
  return is_booting || !has_address_ ? retry_delay : period;
}

}  // namespace slicewatch
