#include "registry/store/revocations.h"

#include <ranges>

#include "os/log.h"

namespace slicewatch {
namespace {

constexpr const char* kRevocationFile = "revoked";

}  // namespace

WriteBatch revoke_replaced_secrets(const Digests& stored_digests, const Secrets& secrets) {
  WriteBatch changes;
  for (const auto& [name, content] : secrets) {
    if (!content) continue;
    const Digest digest = hash_secret(name, *content);
    const auto entry = stored_digests.find(name);
    const std::optional<Digest> previous = entry == stored_digests.end() ? std::nullopt : entry->second;
    if (previous != digest) changes.secret_digests[name] = digest;
    if (previous && previous != digest) changes.add_revocation(*previous);
  }
  return changes;
}

std::vector<std::string> apply_revocations(WriteBatch& records, const Secrets& current_secrets) {
  std::vector<std::string> names;
  for (const auto& [name, token] : records.tokens) {
    if (token && records.revocations.contains(to_hex(token->digest))) names.push_back(name);
  }
  for (const std::string& name : names) records.tokens.erase(name);
  for (auto& [name, content] : records.secrets) {
    if (!content || !records.revocations.contains(to_hex(hash_secret(name, *content)))) continue;
    const auto replacement = current_secrets.contains(name) ? current_secrets.at(name) : std::nullopt;
    if (std::exchange(content, replacement) != replacement) names.push_back(name);
  }
  return names;
}

Digests read_revocation_file(const Path& state_dir) {
  WriteBatch changes;
  const std::string text = try_read_file(state_dir / kRevocationFile, SIZE_MAX).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    try {
      if (!line.empty()) changes.add_revocation(parse_hex_digest(std::string(line)));
    } catch (const InputError& error) {
      log_warning("ignoring an invalid line of {}: {}", (state_dir / kRevocationFile).string(), error.what());
    }
  }
  return changes.revocations;
}

void add_to_revocation_file(const Path& state_dir, const std::vector<std::string>& hex_digests) {
  if (hex_digests.empty()) return;
  auto lines = read_revocation_file(state_dir) | std::views::keys | std::ranges::to<std::set<std::string>>();
  const std::size_t original_count = lines.size();
  lines.insert_range(hex_digests);
  try {
    if (lines.size() > original_count)
      write_private_file(state_dir / kRevocationFile, fmt::format("{}\n", fmt::join(lines, "\n")));
  } catch (const std::system_error& error) {
    log_warning("{}", error.what());
  }
}

}  // namespace slicewatch
