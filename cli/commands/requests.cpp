// request and requests.

#include "cli/commands/command_line.h"
#include "util/time.h"

namespace slicewatch {
namespace {

struct RequestOptions {
  std::string requester;
  RequestSpec spec;                  // without its bundles
  std::vector<std::string> bundles;  // RESOURCES[:COUNT]
  std::vector<std::string> selectors;
  bool cancel = false;
};

RequestSpec make_request_spec(const RequestOptions& options) {
  if (options.selectors.size() > 1 && options.selectors.size() != options.bundles.size())
    throw InputError("specify one --selector for all bundles, or one for each --bundle");
  if (options.bundles.empty() && !options.selectors.empty()) throw InputError("--selector requires --bundle");
  RequestSpec spec = options.spec;
  for (std::size_t index = 0; index < options.bundles.size(); ++index) {
    const auto parts = split(options.bundles[index], ':');
    if (parts.size() > 2) throw InputError("--bundle: expected RESOURCES or RESOURCES:COUNT");
    const int count =
        parts.size() == 1 ? 1 : with_error_context("--bundle", [&] { return parse_int(parts[1], 1, kMaxBundles); });
    Bundle bundle{with_error_context("--bundle", [&] { return Resources::parse(parts[0]); })};
    if (!options.selectors.empty())
      bundle.selector = with_error_context(
          "--selector", [&] { return Selector::parse(options.selectors[index % options.selectors.size()]); });
    spec.bundles.insert(spec.bundles.end(), count, bundle);
  }
  if (!options.cancel && spec.bundles.empty() && !spec.include_remaining)
    throw InputError("specify --bundle, --remaining or --cancel. To show a request, use `slicewatch requests`");
  return spec;
}

std::string format_placed_count(const RequestInfo& request) {
  return fmt::format("{} of {}", request.bundle_count - request.unmet_count, request.bundle_count);
}

// Returns kExitSuccess only if every bundle is placed.
int print_request(const CommonOptions& common, const ApiResult<RequestInfo>& result) {
  common.print_result(result, [](const RequestInfo& request) {
    fmt::print("{} has {} bundles{}. It expires at {}, unless the request is repeated.\n\n",
               apply_style(request.requester), format_placed_count(request),
               request.includes_remaining ? " and a share of the remaining resources" : "",
               format_rfc3339(request.expiry_time));
    Table table({"HOST", "ADDRESS", "BUNDLES", "RESOURCES"});
    for (const auto& [hostname, address, bundle_count, resources] : request.allocations)
      table.add_row({hostname, address, std::to_string(bundle_count), resources.to_string()});
    table.print_rows("Nothing is allocated.");
  });
  return result.decode().unmet_count == 0 ? kExitSuccess : kExitFailure;
}

int run_request(const CommonOptions& common, const RequestOptions& options) {
  const std::string requester = parse_id(options.requester);
  const RequestSpec spec = make_request_spec(options);
  ApiClient client = common.make_client();
  if (!options.cancel) return print_request(common, client.put_request(requester, spec));
  const bool existed = client.has_request(requester);
  client.cancel_request(requester);
  common.use_json ? print_json({{"cancelled", existed}})
                  : fmt::print(fmt::runtime(existed ? "Cancelled {}.\n" : "There is no request {}.\n"), requester);
  return kExitSuccess;
}

int run_requests(const CommonOptions& common, const std::optional<std::string>& requester) {
  ApiClient client = common.make_client();
  if (requester) return print_request(common, client.get_request(*requester));
  JsonList json_list;
  Table table({"REQUESTER", "OWNER", "SUBCLUSTER", "PRIORITY", "BUNDLES", "REMAINING", "AGE", "EXPIRES IN"});
  client.list_requests(common.make_visitor(json_list, [&](const RequestInfo& request) {
    table.add_row({request.requester, request.owner, request.subcluster, to_string(request.priority),
                   format_placed_count(request), request.includes_remaining ? "yes" : "no",
                   format_age(client.get_age(request.creation_time)),
                   format_age(-client.get_age(request.expiry_time))});
  }));
  common.use_json ? json_list.print_items("requests") : table.print_rows("There are no requests.");
  return kExitSuccess;
}

}  // namespace

void add_request_commands(CommandLine& line) {
  auto [command, options] =
      line.add_command({"request", "Create or renew a capacity request; exits 1 if a bundle is not placed",
                        "request etl --bundle gpus=1,cpus=4,memory=16GiB:8"},
                       run_request);
  RequestSpec& spec = options.spec;
  add_required_argument(command, "REQUESTER", options.requester, "Name that identifies the request");
  add_repeated_option(command, "--bundle", options.bundles, "RESOURCES[:COUNT]",
                      "Resources to allocate together on one host; repeatable");
  add_repeated_option(command, "--selector,-l", options.selectors, "SELECTOR",
                      "Label selector: one for all bundles, or one for each --bundle");
  command.add_flag("--remaining", spec.include_remaining,
                   "Also allocate an equal share of each host's unallocated resources");
  add_string_option(command, "--subcluster", spec.subcluster, "NAME", "Default: only hosts without a subcluster");
  add_parsed_option(command, "--priority", spec.priority, "PRIORITY", "low, medium (default) or high",
                    parse_enum<Priority>);
  add_parsed_option(command, "--ttl", spec.ttl, "DURATION", "Expire after this time unless repeated (default 5m)",
                    parse_duration);
  command.add_flag("--cancel", options.cancel, "Delete the request")->excludes("--bundle", "--remaining");

  auto [list_command, requester] = line.add_command(
      {"requests", "List capacity requests, or show a request's allocations", "requests etl"}, run_requests);
  add_string_option(list_command, "REQUESTER", requester, "", "Show only this request");
}

}  // namespace slicewatch
