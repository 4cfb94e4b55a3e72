// join-token, tokens and revoke.

#include <unistd.h>

#include "cli/commands/command_line.h"
#include "os/log.h"
#include "transport/url.h"

namespace slicewatch {
namespace {

struct JoinTokenOptions {
  Role role = Role::kAgent;
  std::optional<std::string> name, registry_urls;
};

void run_join_token(const CommonOptions& common, const JoinTokenOptions& options) {
  const auto result = common.make_client().create_token(options.role, options.name, options.registry_urls);
  const TokenInfo token = result.decode();
  common.use_json ? print_json(*result.json) : fmt::print("{}\n", escape_unprintable(token.join_string));
  // The remaining output goes to stderr, so that stdout has only the join string.
  if (const std::string& url = token.registry_urls.at(0); is_loopback_url(url))
    log_warning("{} works only on the registry's machine: for other hosts, set listen or advertise in registry.toml",
                url);
  if (isatty(STDERR_FILENO) == 1) {
    fmt::print(
        stderr,
        "This is the {} token {} for {}. It is secret, and is not shown again. Use it with: {}slicewatch join STRING\n",
        to_string(token.role), escape_unprintable(token.name),
        escape_unprintable(fmt::to_string(fmt::join(token.registry_urls, ", "))),
        token.role == Role::kAgent ? "sudo " : "");
  }
}

void run_tokens(const CommonOptions& common, const NoOptions& /*options*/) {
  ApiClient client = common.make_client();
  const auto format_time = [&](std::optional<WallTime> time, const char* fallback) {
    return time ? format_age(client.get_age(*time)) + " ago" : fallback;
  };
  JsonList json_list;
  Table table({"TOKEN", "ROLE", "CREATED", "LAST USED", "LAST HOST"});
  client.list_tokens(common.make_visitor(json_list, [&](const TokenInfo& token) {
    table.add_row({token.name, to_string(token.role), format_time(token.creation_time, "as a file"),
                   format_time(token.last_use_time, "not since the registry started"), token.last_host_id});
  }));
  common.use_json ? json_list.print_items("tokens") : table.print_rows();
}

void run_revoke(const CommonOptions& common, const std::string& name) {
  common.make_client().revoke_token(name);
  common.use_json ? print_json({{"revoked", name}}) : fmt::print("Revoked {}.\n", apply_style(name));
}

}  // namespace

void add_token_commands(CommandLine& line) {
  auto [command, options] =
      line.add_command({"join-token", "Create a token, and print its join string for a host or user",
                        "join-token --role user --name ann"},
                       run_join_token);
  add_parsed_option(command, "--role", options.role, "ROLE", "agent (default), reader, user or admin",
                    parse_enum<Role>);
  add_string_option(command, "--name", options.name, "NAME",
                    "Name for listing and revoking the token (default: generated)");
  add_string_option(command, "--address", options.registry_urls, "URL[,URL]",
                    "Registry URLs for the join string (default: the advertised URLs)");
  line.add_command({"tokens", "List tokens and when each was last used", "tokens"}, run_tokens);
  auto [revoke, name] = line.add_command({"revoke", "Invalidate a named token immediately", "revoke ann"}, run_revoke);
  add_required_argument(revoke, "NAME", name, "Token name");
}

}  // namespace slicewatch
