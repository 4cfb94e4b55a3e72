#pragma once

#include <map>
#include <vector>

#include "agent/heartbeat_loop.h"
#include "transport/http_server.h"

namespace slicewatch {

// Serves the agent's read-only routes on the thread of `loop`.
class StatusEndpoint {
 public:
  StatusEndpoint(EventLoop& loop, FactStore& fact_store, AgentMetrics& metrics, HeartbeatLoop& heartbeat_loop)
      : loop_(loop), fact_store_(fact_store), metrics_(metrics), heartbeat_loop_(heartbeat_loop) {}

  void handle_request(const HttpRequest& request, const ResponseWriter& writer);

 private:
  // Requests that arrive during a registry call share the next call, so local clients cannot overload the registry.
  struct RequestQueue {
    std::vector<ResponseWriter> pending_requests;
    std::vector<ResponseWriter> active_requests;
    std::optional<RegistryClient> client;
    BackgroundExecutor executor;
  };

  void serve_status(const HttpRequest& request, const ResponseWriter& writer);
  void serve_metrics(const ResponseWriter& writer);
  void serve_pending_requests(std::optional<Goal> goal);
  std::string format_status(const std::string& verdict);

  EventLoop& loop_;
  FactStore& fact_store_;
  AgentMetrics& metrics_;
  HeartbeatLoop& heartbeat_loop_;
  std::map<std::optional<Goal>, RequestQueue> queues_;  // one per goal, so a long poll delays no other request
};

}  // namespace slicewatch
