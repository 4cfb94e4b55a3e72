#include "registry/server/settings.h"

#include <set>

#include "config/program.h"
#include "model/limits.h"
#include "model/topology.h"
#include "os/state_dir.h"

namespace slicewatch {
namespace {

void check_liveness_config(const LivenessConfig& liveness) {
  if (liveness.interval < kMinInterval || liveness.interval > kMaxInterval) {
    throw InputError("heartbeat_interval must be from {}ms to {}", kMinInterval.count(), format_age(kMaxInterval));
  }
  if (liveness.silent_after < 2 * liveness.interval) {
    throw InputError(
        "silent_after ({}ms) must be at least twice heartbeat_interval ({}ms), or healthy hosts would be marked silent",
        liveness.silent_after.count(), liveness.interval.count());
  }
  if (liveness.dead_after <= liveness.silent_after) {
    throw InputError("dead_after ({}ms) must be longer than silent_after ({}ms)", liveness.dead_after.count(),
                     liveness.silent_after.count());
  }
}

void check_tls_settings(const RegistrySettings& settings) {
  if (settings.tls_certificate.empty() != settings.tls_key.empty())
    throw InputError("tls_certificate and tls_key must be set together");
  if (settings.listen.is_loopback() && !settings.tls_certificate.empty())
    throw InputError("tls_certificate cannot be used: listen ({}) is a loopback address, which uses plain HTTP",
                     settings.listen.to_string());
  for (const std::string& url : settings.advertise) {
    if (!settings.listen.is_loopback() && !url.starts_with("https://"))
      throw InputError("advertise: {} is plain HTTP, but the registry uses TLS when listen is not a loopback address",
                       quote_text(url));
  }
}

// `entry` is "NAME.key". NAME may contain dots, as the name of every NVLink domain does.
std::pair<std::string, std::string_view> split_table_entry(std::string_view table, std::string_view entry) {
  const auto dot = entry.rfind('.');
  if (dot == std::string_view::npos) throw InputError("belongs under a table header like [{}.\"NAME\"]", table);
  return {parse_name(entry.substr(0, dot)), entry.substr(dot + 1)};
}

void apply_host_shape_entry(std::map<std::string, HostShape>& by_name, std::string_view entry, std::string_view value) {
  const std::vector<std::string_view> keys{"subcluster", "pod_type", "topology", "hosts_per_slice", "cpus", "memory",
                                           "tpus",       "gpus",     "npus"};
  const auto [name, key] = split_table_entry("host_shapes", entry);
  HostShape& shape = by_name[name];
  if (key == "subcluster") {
    shape.subcluster = parse_label_value(value);
  } else if (key == "pod_type") {
    shape.pod_type = parse_accelerator_type(value).to_string();
  } else if (key == "topology") {
    shape.topology = parse_topology(value).to_string();
  } else if (key == "hosts_per_slice") {
    shape.hosts_per_slice = parse_int(value, 1, kMaxHostsPerSlice);
  } else if (std::ranges::contains(keys, key)) {
    shape.resources.set(key, value);
  } else {
    throw key.empty() ? InputError("a host shape must set its cpus, memory and chips")
                      : InputError("no such setting; the nearest is \"{}\"", find_closest_match(key, keys));
  }
}

void apply_slice_override_entry(std::map<std::string, SliceOverride>& by_name, std::string_view entry,
                                std::string_view value) {
  const auto [name, key] = split_table_entry("slices", entry);
  SliceOverride& slice_override = by_name[name];
  slice_override.name = name;
  if (key == "alias") {
    slice_override.alias = parse_name(value);
  } else if (key == "scope") {
    slice_override.scope = value.empty() ? "" : parse_name(value);
  } else if (key == "hosts") {
    slice_override.host_count = parse_int(value, 1, kMaxHostsPerSlice);
  } else if (!key.empty()) {
    throw InputError("no such setting; the nearest is \"{}\"", find_closest_match(key, {"alias", "scope", "hosts"}));
  }
}

SliceOverrides index_overrides_by_id(const std::map<std::string, SliceOverride>& by_name) {
  SliceOverrides overrides;
  std::set<std::string> aliases;
  for (const auto& [name, slice_override] : by_name) {
    if (!slice_override.alias.empty() && !aliases.insert(slice_override.alias).second) {
      throw InputError("[slices]: two slices have the alias {}", quote_text(slice_override.alias));
    }
    overrides.emplace(make_slice_id({.name = name, .scope = slice_override.scope}), slice_override);
  }
  return overrides;
}

std::vector<std::string> parse_etcd_urls(std::string_view text) {
  // An empty value lets a flag disable etcd when the configuration file enables it.
  return text.empty() ? std::vector<std::string>()
                      : parse_urls(text, {.default_port = 2379, .allow_remote_http = true, .always_add_port = true});
}

std::string parse_etcd_prefix(std::string_view text) {
  if (!has_only_alnum_and(text, "/-_.") || text.size() > 200)
    throw InputError("{} is not a prefix like /slicewatch/: use letters, digits and / - _ .", quote_text(text));
  return std::string(text) + (text.ends_with('/') ? "" : "/");
}

std::chrono::seconds parse_etcd_lease(std::string_view text) {
  const Millis lease = parse_duration(text);
  if (lease < std::chrono::seconds(2) || lease > std::chrono::minutes(1) || lease % 1000 != Millis(0))
    throw InputError("must be a whole number of seconds from 2s to 60s");
  return std::chrono::floor<std::chrono::seconds>(lease);
}

struct UnvalidatedSettings {
  RegistrySettings settings{.state_dir = get_default_state_dir("registry")};
  std::map<std::string, SliceOverride> overrides_by_name;
  Path etcd_password_file;
  bool etcd_allow_http = false;
};

// Throws InputError if the settings are inconsistent or a file cannot be read.
EtcdSettings validate_etcd_settings(const UnvalidatedSettings& unvalidated) {
  EtcdSettings etcd = unvalidated.settings.etcd;
  if (!etcd.is_enabled()) return {};
  for (const std::string& url : etcd.urls) {
    if (url.starts_with("http:") && !is_loopback_url(url) && !unvalidated.etcd_allow_http) {
      throw InputError(
          "etcd: {} would transmit the fleet's tokens and key unencrypted: use https, or set etcd_allow_http = true "
          "(--etcd-allow-http true)",
          quote_text(url));
    }
  }
  if (etcd.certificate_file.empty() != etcd.key_file.empty())
    throw InputError("etcd_certificate and etcd_key must be set together");
  if (etcd.user.empty() != unvalidated.etcd_password_file.empty())
    throw InputError("etcd_user and etcd_password_file must be set together");
  for (const Path& file : {etcd.ca_file, etcd.certificate_file, etcd.key_file}) {
    if (!file.empty()) read_input_file(file);
  }
  if (etcd.user.empty()) return etcd;
  etcd.password = trim(strip_byte_order_mark(read_input_file(unvalidated.etcd_password_file)));
  if (etcd.password.empty() || escape_unprintable(etcd.password) != etcd.password)
    throw InputError("{} must contain the password as one line of UTF-8", unvalidated.etcd_password_file.string());
  return etcd;
}

std::vector<Setting> declare_settings(UnvalidatedSettings& unvalidated) {
  RegistrySettings& settings = unvalidated.settings;
  FleetConfig& fleet = settings.fleet_config;
  EtcdSettings& etcd = settings.etcd;
  const auto make_int_parser = [](int min_value, int max_value = 100'000'000) {
    return [=](std::string_view text) { return parse_int(text, min_value, max_value); };
  };
  return {
      {"listen", make_setter(settings.listen, parse_listen_address), "ADDRESS",
       "The address to listen on: plain HTTP on loopback, otherwise TLS (default 127.0.0.1:7420)",
       "SLICEWATCH_REGISTRY_LISTEN"},
      {"advertise", make_setter(settings.advertise, parse_server_urls), "URL[,URL]",
       "The registry URLs in join strings (default: this machine's address)"},
      {"tls_certificate", make_setter(settings.tls_certificate, parse_path), "FILE",
       "A PEM certificate chain for clients without a pin (default: a certificate that the registry generates)"},
      {"tls_key", make_setter(settings.tls_key, parse_path), "FILE", "The private key of tls_certificate"},
      {"state_dir", make_setter(settings.state_dir, parse_path), "DIR",
       "The directory for the database, tokens and TLS key (default /var/lib/slicewatch-registry for root, "
       "otherwise under ~/.local/state)",
       "SLICEWATCH_REGISTRY_STATE_DIR"},
      {"heartbeat_interval", make_setter(fleet.liveness.interval, parse_duration), "DURATION",
       "The interval between an agent's heartbeats (default 500ms)"},
      {"silent_after", make_setter(fleet.liveness.silent_after, parse_duration), "DURATION",
       "The heartbeat timeout after which a host is silent (default 1.5s)"},
      {"dead_after", make_setter(fleet.liveness.dead_after, parse_duration), "DURATION",
       "The heartbeat timeout after which a host is dead (default 5s)"},
      {"forget_after", make_setter(fleet.liveness.forget_after, parse_duration), "DURATION",
       "The time after which a dead host is forgotten (default 1d)"},
      {"max_hosts", make_setter(fleet.max_hosts, make_int_parser(1)), "N",
       "The maximum number of hosts (default 250000)"},
      {"max_heartbeats_per_second", make_setter(fleet.max_heartbeats_per_second, make_int_parser(1)), "N",
       "Above this rate, heartbeat_interval, silent_after and dead_after are scaled up together (default 40000)"},
      {"max_connections", make_setter(settings.max_connections, make_int_parser(16)), "N",
       "The connection limit, of which clients other than agents may use half (default: from the open file limit)"},
      {"max_reservations_per_token", make_setter(fleet.max_reservations_per_token, make_int_parser(1)), "N",
       "The maximum number of held or queued reservations per token (default 50000)"},
      {"max_requests_per_token", make_setter(fleet.max_requests_per_token, make_int_parser(1)), "N",
       "The maximum number of capacity requests per token (default 2500)"},
      {"history_age", make_setter(fleet.max_history_age, parse_duration), "DURATION",
       "The retention period of events (default 30d)"},
      {"history_events", make_setter(fleet.max_history_events, make_int_parser(100, 10'000'000)), "N",
       "The maximum number of events retained (default 100000)"},
      {.key = "metrics",
       .apply = make_setter(fleet.metrics_enabled, parse_bool),
       .help = "Disable metrics on the registry and on all agents",
       .negated_flag = true},
      {.key = "host_shapes", .apply_entry = std::bind_front(apply_host_shape_entry, std::ref(fleet.host_shapes))},
      {.key = "slices",
       .apply_entry = std::bind_front(apply_slice_override_entry, std::ref(unvalidated.overrides_by_name))},
      {"etcd", make_setter(etcd.urls, parse_etcd_urls), "URL[,URL]",
       "Store the state in etcd, which enables failover to other registries (default: SQLite)"},
      {"etcd_prefix", make_setter(etcd.prefix, parse_etcd_prefix), "KEY",
       "The key prefix in etcd (default /slicewatch/)"},
      {"etcd_ca", make_setter(etcd.ca_file, parse_path), "FILE",
       "The CA certificate that verifies etcd (default: the system's CAs)"},
      {"etcd_certificate", make_setter(etcd.certificate_file, parse_path), "FILE", "A client certificate for etcd"},
      {"etcd_key", make_setter(etcd.key_file, parse_path), "FILE", "The private key of etcd_certificate"},
      {"etcd_user", make_setter(etcd.user, parse_name), "NAME", "The etcd user name"},
      {"etcd_password_file", make_setter(unvalidated.etcd_password_file, parse_path), "FILE",
       "A file with the password of etcd_user"},
      {"etcd_allow_http", make_setter(unvalidated.etcd_allow_http, parse_bool), "true|false",
       "Allow unencrypted connections to etcd on other machines (default false)"},
      {"etcd_lease", make_setter(etcd.lease_ttl, parse_etcd_lease), "DURATION",
       "The TTL of the leader's lease, after which a standby takes over (default 2s)"},
  };
}

}  // namespace

SettingSources parse_registry_flags(int argc, char** argv) {
  UnvalidatedSettings unused;
  return parse_service_flags(
      "slicewatch-registry",
      "Reports which accelerator slices are intact, which are ready, and why the others are not.",
      "/etc/slicewatch/registry.toml", declare_settings(unused), argc, argv,
      {{"backup", "Write the complete state, including tokens and TLS key, to a file or to standard output (-)"},
       {"restore", "Load a backup into the store, from a file or from standard input (-)", "--replace",
        "Overwrite the fleet that the store already holds"},
       {.name = "reset", .help = "Recover a damaged or lost store, keeping its intact records", .takes_file = false}});
}

RegistrySettings read_registry_settings(const SettingSources& sources) {
  UnvalidatedSettings unvalidated;
  apply_settings(declare_settings(unvalidated), sources);
  FleetConfig& fleet_config = unvalidated.settings.fleet_config;
  // These checks involve several keys, so their errors name no line number.
  const Path file = find_settings_file(sources);
  with_error_context(file.empty() ? "settings" : file.string(), [&] {
    check_liveness_config(fleet_config.liveness);
    check_tls_settings(unvalidated.settings);
    fleet_config.slice_overrides = index_overrides_by_id(unvalidated.overrides_by_name);
    unvalidated.settings.etcd = validate_etcd_settings(unvalidated);
  });
  // The store, the tokens and the log need descriptors too.
  const std::size_t descriptor_limit = raise_descriptor_limit();
  const std::size_t available_descriptors = descriptor_limit - std::min<std::size_t>(64, descriptor_limit / 2);
  std::size_t& max_connections = unvalidated.settings.max_connections;
  max_connections = max_connections == 0 ? available_descriptors : std::min(max_connections, available_descriptors);
  fleet_config.liveness.forget_preempted_after =
      std::min(fleet_config.liveness.forget_preempted_after, fleet_config.liveness.forget_after);
  return unvalidated.settings;
}

}  // namespace slicewatch
