#pragma once

#include "os/state_dir.h"
#include "registry/api/token_table.h"
#include "registry/election/agent_contacts.h"
#include "registry/server/server_identity.h"
#include "registry/state/write_batch.h"
#include "registry/store/watermark.h"
#include "transport/event_loop.h"

namespace slicewatch {

// The state that the parts of a Replica share, and that persists across leadership terms.
struct ReplicaContext {
  // Writes `credentials` to the state directory, and loads them into `tokens` and `identity`.
  void install_credentials(WriteBatch credentials);
  // Publishes the URLs of the other registries to join strings and to local clients.
  void announce_peers(std::vector<std::string> peer_urls);
  // Runs `operation`, and records any error in `file_error`. The caller retries later.
  void try_file_operation(const Task& operation);
  // Logs `message` if it is new. The empty string clears the error.
  void set_store_error(const std::string& message);

  EventLoop& loop;
  HttpServer& server;
  StateDir& state_dir;
  RegistrySettings settings;
  Watermark watermark{settings.state_dir};
  const std::unique_ptr<const EtcdClient> etcd =
      settings.etcd.is_enabled() ? std::make_unique<EtcdClient>(settings.etcd) : nullptr;
  TokenTable tokens;
  ServerIdentity identity{server, state_dir / "tls"};
  AgentContactLog agent_contacts;
  std::string announced_urls;
  std::string store_error;
  std::string file_error;
  BackgroundExecutor loader_thread;  // reads the store; declared last, so that it is joined first
};

}  // namespace slicewatch
