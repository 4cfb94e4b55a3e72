#include "cli/commands/local_agent.h"

#include "os/state_dir.h"
#include "protocol/json_builder.h"
#include "protocol/report_json.h"
#include "transport/http_client.h"

namespace slicewatch {

std::string find_local_agent_url(const AgentSettings& settings) {
  const bool is_default = settings.state_dir == get_default_state_dir("agent");
  for (const Path& state_dir : is_default ? list_candidate_state_dirs("agent") : std::vector(1, settings.state_dir)) {
    if (const auto url = read_published_url(state_dir)) return *url;
  }
  return "http://" + settings.listen.to_string();
}

std::optional<LocalAgentStatus> fetch_agent_status(const std::string& url, std::optional<Goal> goal) {
  const std::string query = goal ? fmt::format("?wait_for={}", to_string(*goal)) : "";
  const ClientResponse response = HttpClient().send({.url = url + "/v1/status" + query,
                                                     .timeout = std::chrono::seconds(goal ? 7 : 3),
                                                     .max_response_bytes = 16 * kMaxBodyBytes});
  try {
    const auto document = std::make_shared<const Json>(parse_json(response.body));
    const JsonField root(*document);
    const JsonField registry = root.at("registry");
    LocalAgentStatus status{registry.at("connected").get_bool(),       registry.get_string_or_empty("url"),
                            registry.get_string_or_empty("access_id"), registry.get_string_or_empty("error"),
                            registry.get_string_or_empty("warning"),   root.find("report").transform(report_from_json)};
    if (const auto slice = root.find("slice")) status.slice = {{document, &slice->get_json()}, url, decode_slice_info};
    return status;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace slicewatch
