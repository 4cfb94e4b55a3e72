#include "agent/report/tpu_slice.h"

#include <algorithm>

namespace slicewatch {
namespace {

using Peers = std::vector<std::string>;

// Parses "a,b" or "name:id:ip,name:id:ip" into hosts in worker order. Throws InputError.
Peers parse_peers(std::string_view text) {
  Peers peers;
  for (std::string_view entry : split(trim(text, " ,"), ',')) {
    if (const auto fields = split(entry, ':'); fields.size() == 3 && !fields[1].empty()) entry = fields[2];
    if (entry.size() > kMaxNameBytes || !has_only_alnum_and(entry, "-._:[]")) {
      throw InputError("{} is not a host name or address", quote_text(entry));
    }
    peers.push_back(to_lower(entry));
  }
  if (std::ssize(peers) > kMaxHostsPerSlice) throw InputError("the list has more than {} hosts", kMaxHostsPerSlice);
  return peers;
}

std::string compute_peer_digest(const Peers& peers) {
  return compute_fingerprint(fmt::to_string(fmt::join(peers, ","))).substr(0, 10);
}

// Converts {"job-0-0.svc", "job-0-1.svc"} to "job-0-" followed by a digest of the list.
std::string derive_name_from_peers(const Peers& peers) {
  std::string_view prefix = std::string_view(peers.front()).substr(0, peers.front().find('.'));
  for (const std::string& peer : peers)
    prefix = prefix.substr(0, std::ranges::mismatch(prefix, peer).in1 - prefix.begin());
  prefix = prefix.substr(0, std::min<std::size_t>(prefix.rfind('-'), 48));
  const std::string label = to_label_value(prefix);
  return fmt::format("{}-{}", label.empty() || is_number(label) ? "tpu" : label, compute_peer_digest(peers));
}

struct PeerList {
  Peers names;
  bool is_from_container = false;
};

PeerList select_peers(const Declarations& declarations, ReportDiagnostics& diagnostics) {
  const auto container_peers = diagnostics.select_first_valid("peers", declarations.container_peers, parse_peers);
  // Frameworks set "localhost" as a placeholder, so it is used only if the environment also has a pod type.
  const bool is_placeholder = container_peers == Peers{"localhost"} && declarations.pod_type.front().text.empty();
  if (container_peers && !is_placeholder) return {*container_peers, true};
  return {diagnostics.select_first_valid("peers", declarations.metadata_peers, parse_peers).value_or(Peers{})};
}

// Leaves the name empty if no source provides one.
void set_slice_name_and_scope(const Declarations& declarations, const PeerList& peers, const Report& report,
                              Membership& slice, ReportDiagnostics& diagnostics) {
  const bool is_single_host = slice.shape.host_count == 1;
  SourcedValues explicit_names =
      prepend_setting("[slice] name", declarations.settings.name, declarations.container_name);
  explicit_names.append_range(declarations.tpu_vm_name);
  SourcedValues fallbacks = declarations.group_name;
  if (is_single_host) fallbacks = {{"the host name", report.hostname}};
  if (peers.names.size() > 1) fallbacks.push_back({"the peer list", derive_name_from_peers(peers.names)});

  const auto name = diagnostics.select_first_valid("slice name", explicit_names, parse_name);
  slice.name = name ? *name : diagnostics.select_first_fallback("slice name", fallbacks, parse_name).value_or("");
  slice.scope = is_single_host ? report.host_id : declarations.location;
  if (!is_single_host && !declarations.settings.name) {
    // Two clusters in a zone can have equal slice names, but not equal peers. A TPU VM name is unique in its zone.
    const bool is_tpu_vm_name = std::ranges::contains(declarations.tpu_vm_name, slice.name, &SourcedValue::text);
    if (!declarations.cluster.empty()) slice.scope += "/" + declarations.cluster;
    if (peers.is_from_container && peers.names.size() > 1 && !is_tpu_vm_name)
      slice.scope += "/peers-" + compute_peer_digest(peers.names);
  }
  slice.scope = declarations.settings.scope.value_or(std::string(trim(slice.scope, "/")));
}

}  // namespace

std::optional<Membership> derive_tpu_slice(const Declarations& declarations, const TpuHardware& hardware,
                                           const Report& report, ReportDiagnostics& diagnostics) {
  const PeerList peers = select_peers(declarations, diagnostics);
  const auto shape = derive_tpu_shape(
      declarations, hardware, static_cast<int>(std::set(peers.names.begin(), peers.names.end()).size()), diagnostics);
  if (!shape) return std::nullopt;
  Membership slice{.shape = *shape};
  set_slice_name_and_scope(declarations, peers, report, slice, diagnostics);
  if (slice.name.empty()) {
    diagnostics.add_problem("unknown_slice", "this host is one of {} in a {}, but the slice has no name: {}",
                            shape->host_count, shape->pod_type,
                            declarations.has_dynamic_slices
                                ? "its node pool forms slices on demand"
                                : "set TPU_NAME or TPU_WORKER_HOSTNAMES, or name under [slice]");
    return std::nullopt;
  }
  slice.worker_id = diagnostics.select_first_valid(
      "worker id",
      prepend_setting("[slice] worker_id",
                      declarations.settings.worker_id.transform([](int id) { return std::to_string(id); }),
                      declarations.worker_id),
      [](std::string_view text) { return parse_int(text, 0, kMaxWorkerId); });
  const bool is_worker_id_declared = std::ranges::any_of(
      declarations.worker_id, [](const SourcedValue& worker_id) { return !worker_id.text.empty(); });
  const bool is_worker_id_optional =
      shape->host_count == 1 || (declarations.settings.name && !is_worker_id_declared) || declarations.is_gke_node;
  slice.shape.is_ranked = slice.worker_id || !is_worker_id_optional;
  if (slice.shape.is_ranked && !slice.worker_id) {
    diagnostics.add_problem("unknown_worker_id",
                            "this host's worker id is not declared: set TPU_WORKER_ID, or worker_id under [slice]");
  }
  return slice;
}

}  // namespace slicewatch
