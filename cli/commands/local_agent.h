#pragma once

#include "agent/settings.h"
#include "client/api_result.h"
#include "client/api_types.h"

namespace slicewatch {

// The response of the agent's /v1/status.
struct LocalAgentStatus {
  bool is_connected = false;
  std::string registry_url, credentials_fingerprint, error_message, warning;
  std::optional<Report> report;
  std::optional<ApiResult<SliceInfo>> slice;
};

std::string find_local_agent_url(const AgentSettings& settings);
// Returns std::nullopt if no agent responds. With `goal`, the agent long-polls the registry for up to 2 s.
std::optional<LocalAgentStatus> fetch_agent_status(const std::string& url, std::optional<Goal> goal = std::nullopt);

}  // namespace slicewatch
