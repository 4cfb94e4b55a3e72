#include "cli/commands/command_line.h"

namespace slicewatch {
namespace {

void run_page(const CommonOptions& common, const NoOptions& /*options*/) {
  const RegistryCredentials credentials = common.resolve_credentials();
  ApiClient client(credentials);
  std::string url = credentials.urls.front();
  std::string token = credentials.token;
  const Role role = client.get_current_token().decode().role;
  // Links are copied into browser histories and chats, so use a read-only token where possible.
  if (const auto reader_token =
          url.starts_with("http:") ? find_local_token(credentials.urls, Role::kReader) : std::nullopt) {
    token = *reader_token;
  } else if (role == Role::kUser) {
    print_notice("the link contains your token, which can also reserve slices: do not share it");
  } else if (role == Role::kAdmin) {
    const TokenInfo new_token = client.create_token(Role::kReader).decode();
    token = new_token.secret;
    url = new_token.registry_urls.at(0);
    print_notice(fmt::format("the link contains the new read-only token {}, which is valid until it is revoked",
                             new_token.name));
  }
  const std::string link = fmt::format("{}/#token={}", url, token);
  common.use_json ? print_json({{"url", link}}) : fmt::print("{}\n", apply_style(link));
}

}  // namespace

void add_page_command(CommandLine& line) {
  line.add_command({"page", "Print a link to the registry's web page", "page"}, run_page);
}

}  // namespace slicewatch
