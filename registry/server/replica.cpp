#include "registry/server/replica.h"

#include "os/log.h"
#include "registry/store/secret_files.h"

namespace slicewatch {

Replica::Replica(EventLoop& loop, HttpServer& server, StateDir& state_dir, RegistrySettings settings)
    : context_{loop, server, state_dir, std::move(settings)} {
  if (context_.etcd) {
    context_.identity.apply_settings(context_.settings);
    cluster_member_.emplace(context_, terms_);
  }
  server.set_connection_limit(context_.settings.max_connections);
  loop.schedule_periodic(std::chrono::minutes(1), [this] { context_.identity.refresh_certificates(); });
  context_.announce_peers({});
}

void Replica::reload_configuration(const std::function<RegistrySettings()>& read_settings) {
  // First, so that a leaked token is revoked even if the settings are invalid.
  reload_secrets();
  const RegistrySettings new_settings = read_settings();
  RegistrySettings& settings = context_.settings;
  if (new_settings.listen != settings.listen || new_settings.state_dir != settings.state_dir ||
      new_settings.fleet_config.metrics_enabled != settings.fleet_config.metrics_enabled ||
      new_settings.etcd != settings.etcd) {
    throw InputError("listen, state_dir, metrics and the etcd settings change only with a restart");
  }
  context_.identity.apply_settings(new_settings);
  terms_.store_secret_digests();
  settings = new_settings;
  context_.server.set_connection_limit(settings.max_connections);
  if (const Term* term = terms_.get_term())
    term->get_state().get_fleet().set_config(settings.fleet_config, get_monotonic_time());
}

void Replica::reload_secrets() {
  Term* term = terms_.get_term();
  if (cluster_member_ && term == nullptr) {
    // Only the leader's files are authoritative, so a standby overwrites its files from etcd.
    cluster_member_->invalidate_credentials();
    return;
  }
  context_.tokens.load_built_in_tokens(context_.state_dir / "tokens");
  terms_.store_secret_digests();
  if (!cluster_member_) return;
  term->get_writer().add_changes({.secrets = read_or_create_secret_files(context_.settings.state_dir)});
  term->get_writer().wait_for_commit([](const std::optional<std::string>& error) {
    if (error) log_warning("cannot store the changed tokens and keys for the other registries: {}", *error);
  });
}

std::string Replica::format_status() const {
  std::vector<std::string> parts;
  if (const Term* term = terms_.get_term(); term != nullptr && term->get_leadership().can_serve(get_monotonic_time())) {
    Fleet& fleet = term->get_state().get_fleet();
    const SliceStateCounts slices = fleet.get_slices().count_slices({});
    parts.push_back(fmt::format("{}{}; {}, {} intact, {} ready", context_.etcd ? "leading; " : "",
                                format_count(fleet.size(), "host"), format_count(slices.count_all(), "slice"),
                                slices.count_intact(), slices.get_count(SliceState::kReady)));
  } else {
    const std::string leader_name =
        cluster_member_ && !terms_.get_leadership() ? cluster_member_->get_leader_name() : "";
    parts.push_back(leader_name.empty() ? "not leading" : "standing by for " + leader_name);
  }
  parts.insert(parts.end(), {context_.store_error, context_.file_error, context_.identity.get_warning()});
  std::erase(parts, "");
  return fmt::to_string(fmt::join(parts, "; "));
}

void Replica::shut_down() {
  if (Term* term = terms_.get_term()) term->close_store();
  cluster_member_.reset();
}

}  // namespace slicewatch
