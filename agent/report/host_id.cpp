#include "agent/report/host_id.h"

#include <algorithm>

#include "util/digest.h"

namespace slicewatch {
namespace {

// Some manufacturers use the same placeholder UUID on every board.
bool is_unique_uuid(std::string_view uuid) {
  constexpr auto kPlaceholderUuids =
      make_string_array("03000200-0400-0500-0006-000700080009", "00020003-0004-0005-0006-000700080009",
                        "12345678-1234-5678-90ab-cddeefaabbcc");
  return uuid.size() == 36 && std::set(uuid.begin(), uuid.end()).size() > 2 &&
         !std::ranges::contains(kPlaceholderUuids, uuid);
}

}  // namespace

SourcedValue derive_host_id(const Facts& facts) {
  if (!facts.settings.host_id.empty()) return {"host_id", facts.settings.host_id};
  if (const auto instance_id = get_value_or_empty(facts.metadata.values, "instance/id");
      is_number(instance_id) && instance_id.size() <= 20) {
    return {"metadata instance/id", fmt::format("gce-{}", instance_id)};
  }
  const MachineIdentity& machine = facts.machine;
  const bool has_uuid = is_unique_uuid(machine.product_uuid);
  const std::string hardware_id =
      has_uuid ? machine.product_uuid : fmt::format("{} {}", machine.mac_address, machine.hostname);
  // Hashed, because machine-id(5) says that the id must not be exposed.
  return {
      has_uuid ? "the machine id and the firmware's UUID" : "the machine id, the MAC address and the host name",
      "host-" + to_hex(compute_sha256(fmt::format("slicewatch {} {}", machine.machine_id, hardware_id))).substr(0, 16)};
}

std::string derive_host_key(std::string_view secret, const MachineIdentity& machine) {
  return to_hex(compute_sha256(
      fmt::format("{} {}", secret, is_unique_uuid(machine.product_uuid) ? machine.product_uuid : machine.mac_address)));
}

bool is_host_id_provisional(const Facts& facts) {
  return facts.settings.host_id.empty() && facts.metadata.has_never_responded();
}

}  // namespace slicewatch
