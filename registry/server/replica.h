#pragma once

#include "registry/server/cluster_member.h"
#include "registry/server/request_dispatcher.h"

namespace slicewatch {

// A running registry. On SQLite it is always the leader. On etcd it is a standby except while it is elected.
// Unrecoverable errors, such as a damaged store, are thrown from the event loop.
class Replica {
 public:
  // On SQLite, loads the database synchronously.
  Replica(EventLoop& loop, HttpServer& server, StateDir& state_dir, RegistrySettings settings);

  HttpService make_http_service() { return make_request_dispatcher(context_, terms_); }
  // Reloads the secrets and then the settings. If a step throws, the earlier steps remain in effect.
  void reload_configuration(const std::function<RegistrySettings()>& read_settings);
  std::string format_status() const;
  // Commits the remaining changes and resigns. Call it after the event loop has stopped.
  void shut_down();

 private:
  void reload_secrets();

  ReplicaContext context_;
  TermManager terms_{context_};
  std::optional<ClusterMember> cluster_member_;  // only with etcd
};

}  // namespace slicewatch
