#include "agent/settings.h"

#include "config/program.h"
#include "model/shape.h"
#include "os/state_dir.h"
#include "transport/certificates.h"

namespace slicewatch {
namespace {

constexpr const char* kDefaultConfigFile = "/etc/slicewatch/agent.toml";
constexpr std::size_t kMaxProcessNameBytes = 15;  // the kernel truncates longer names

auto make_int_parser(int min_value, int max_value) {
  return [=](std::string_view text) { return parse_int(text, min_value, max_value); };
}

// Also accepts libtpu's bounds format ("2,2,1"), which users copy into these keys.
Topology parse_topology_or_bounds(std::string_view text) {
  return text.contains(',') ? parse_bounds(text) : parse_topology(text);
}

auto make_count_parser(int max_value) {
  return [=](std::string_view text) {
    return parse_int(text.contains(',') ? std::to_string(parse_bounds(text).size()) : text, 1, max_value);
  };
}

template <typename List, typename Parse>
auto make_list_setter(List& list, Parse parse) {
  return [&list, parse](std::string_view text) {
    list.clear();
    for (const auto item : split(text, ',')) {
      if (!item.empty()) list.insert(list.end(), parse(item));
    }
  };
}

AcceleratorType parse_pod_type(std::string_view text) {
  AcceleratorType type = parse_accelerator_type(text);
  if (!type.size) throw InputError("{} has no size: write a pod type like v5p-64 or gb200-72", quote_text(text));
  return type;
}

ListenAddress parse_loopback_address(std::string_view text) {
  ListenAddress address = parse_listen_address(text);
  if (!address.is_loopback())
    throw InputError("{} is not loopback, and the status endpoint requires no token: use 127.0.0.1 or [::1]",
                     quote_text(text));
  return address;
}

std::vector<Setting> declare_settings(AgentSettings& settings) {
  HostSettings& host = settings.host;
  const auto add_label = [&host](std::string_view key, std::string_view value) {
    host.labels.set(parse_label_key(key), parse_label_value(value));
    if (host.labels.size() > kMaxUserLabels) throw InputError("a host has at most {} user labels", kMaxUserLabels);
  };
  const auto add_labels = [add_label](std::string_view text) {
    for (const auto& [key, value] : parse_labels(text)) add_label(key, value);
  };
  return {
      {"registry", make_setter(settings.registries, parse_server_urls), "URL[,URL]",
       "Registry URLs; overrides the join string"},
      {"token_file", make_setter(settings.token_file, parse_path), "FILE",
       "File that contains the registry's agent token"},
      {"pin", make_setter(settings.pin, parse_pin), "PIN", "The registry's public key pin, from its tls/pin file"},
      {"join_file", make_setter(settings.join_file, parse_path), "FILE",
       "File that contains a join string; SLICEWATCH_JOIN overrides it (default /etc/slicewatch/join)"},
      {"listen", make_setter(settings.listen, parse_loopback_address), "ADDRESS",
       "A loopback address for the status endpoint (default 127.0.0.1:7421)", "SLICEWATCH_AGENT_LISTEN"},
      {"state_dir", make_setter(settings.state_dir, parse_path), "DIR",
       "Directory for the host key and the hardware history (default /var/lib/slicewatch-agent for root, else under "
       "~/.local/state)",
       "SLICEWATCH_AGENT_STATE_DIR"},
      {"host_id", make_setter(host.host_id, parse_name), "ID", "Overrides the host id derived from the machine"},
      {"address", make_setter(host.address, parse_address), "ADDRESS",
       "The address at which peers reach this host; overrides the detected address"},
      {"subcluster", make_setter(host.subcluster, parse_label_value), "NAME",
       "The subcluster that this host belongs to"},
      {"labels", add_labels, "KEY=VALUE[,...]", "Added to the labels in the file", "", add_label},
      {"mark_dirs", make_list_setter(host.mark_dirs, parse_path), "DIR[,DIR]",
       fmt::format("Directories in which other tools write mark files (default {} and {})", host.mark_dirs[0].string(),
                   host.mark_dirs[1].string())},
      {"nvml_library", make_setter(host.nvml_library, parse_path), "FILE", "Overrides the system's libnvidia-ml.so.1"},
      {"use_metadata", make_setter(host.use_metadata, parse_bool), "BOOL",
       "On GCE, query the metadata server (default true)"},
      {"container_owns_chips", make_setter(host.container_owns_chips, parse_bool), "BOOL",
       "No process outside this container can open the chips (default false)"},
      {"nfd_file", make_setter(settings.nfd_file, parse_path), "FILE",
       "Write this host's labels to this file for Node Feature Discovery"},
      {.key = "metrics",
       .apply = make_setter(settings.metrics, parse_bool),
       .help = "Collect no metrics on this host",
       .negated_flag = true},
      {"check_nvlink", make_setter(host.check_nvlink, parse_bool)},
      {"fatal_xids", make_list_setter(host.fatal_xids, make_int_parser(1, 999))},
      {"ignored_holders",
       make_list_setter(host.ignored_holders,
                        [](std::string_view name) { return std::string(name.substr(0, kMaxProcessNameBytes)); })},
      {"slice.name", make_setter(host.slice.name, parse_name)},
      {"slice.scope",
       make_setter(host.slice.scope, [](std::string_view text) { return text.empty() ? "" : parse_name(text); })},
      {"slice.pod_type", make_setter(host.slice.pod_type, parse_pod_type)},
      {"slice.topology", make_setter(host.slice.topology, parse_topology_or_bounds)},
      {"slice.hosts", make_setter(host.slice.hosts, make_count_parser(kMaxHostsPerSlice))},
      {"slice.chips_per_host", make_setter(host.slice.chips_per_host, make_count_parser(kMaxChipsPerHost))},
      {"slice.worker_id", make_setter(host.slice.worker_id, make_int_parser(0, kMaxHostsPerSlice - 1))},
  };
}

// Throws InputError if the keys of `slice` contradict each other.
void validate_slice_settings(const SliceSettings& slice) {
  if (slice.hosts && slice.worker_id >= slice.hosts) {
    throw InputError("worker_id is {}, but with hosts = {} it must be from 0 to {}", slice.worker_id.value_or(0),
                     *slice.hosts, *slice.hosts - 1);
  }
  int chip_count = slice.topology ? slice.topology->size() : 0;
  if (slice.pod_type && slice.pod_type->get_generation() != nullptr) {
    chip_count = count_chips(*slice.pod_type->get_generation(), *slice.pod_type, slice.topology);
  }
  const int product = slice.hosts.value_or(1) * slice.chips_per_host.value_or(1);
  if (chip_count > 0 && (slice.hosts && slice.chips_per_host ? chip_count != product : chip_count % product != 0)) {
    throw InputError("hosts and chips_per_host do not match the {} of the pod type or topology",
                     format_count(chip_count, "chip"));
  }
}

}  // namespace

SettingSources parse_agent_flags(int argc, char** argv) {
  AgentSettings default_settings{{.state_dir = get_default_state_dir("agent")}};
  return parse_service_flags("slicewatch-agent", "Reports this host's accelerators to a slicewatch registry.",
                             kDefaultConfigFile, declare_settings(default_settings), argc, argv);
}

SettingSources make_agent_setting_sources(const Path& file) {
  return {.default_file = kDefaultConfigFile, .explicit_file = file};
}

AgentSettings read_agent_settings(const SettingSources& sources) {
  AgentSettings settings{{.state_dir = get_default_state_dir("agent")}};
  apply_settings(declare_settings(settings), sources);
  with_error_context(find_settings_file(sources).string() + ": [slice]",
                     [&] { validate_slice_settings(settings.host.slice); });
  return settings;
}

}  // namespace slicewatch
