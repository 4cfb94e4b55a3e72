#include "registry/server/replica_context.h"

#include <ranges>

#include "os/log.h"
#include "registry/store/revocations.h"

namespace slicewatch {

void ReplicaContext::install_credentials(WriteBatch credentials) {
  write_secret_files(settings.state_dir, credentials.secrets);
  add_to_revocation_file(settings.state_dir, {std::from_range, std::views::keys(credentials.revocations)});
  TokenTable new_tokens;
  for (auto& [name, token] : credentials.tokens) {
    if (token) new_tokens.add_token(std::move(*token));
  }
  new_tokens.load_built_in_tokens(state_dir / "tokens");
  tokens = std::move(new_tokens);
  identity.apply_settings(settings);
}

void ReplicaContext::announce_peers(std::vector<std::string> peer_urls) {
  const std::string urls =
      fmt::format("{}{}{}", server.get_url(), peer_urls.empty() ? "" : ",", fmt::join(peer_urls, ","));
  identity.set_peer_urls(std::move(peer_urls));
  if (announced_urls == urls) return;
  try_file_operation([&] {
    state_dir.publish_url(urls);
    announced_urls = urls;
  });
}

void ReplicaContext::try_file_operation(const Task& operation) {
  try {
    operation();
    file_error.clear();
  } catch (const std::runtime_error& error) {
    if (std::exchange(file_error, error.what()) != error.what()) log_warning("{}; retrying", file_error);
  }
}

void ReplicaContext::set_store_error(const std::string& message) {
  if (std::exchange(store_error, message) != message && !message.empty()) log_warning("{}", message);
}

}  // namespace slicewatch
