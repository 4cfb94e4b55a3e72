#include <ranges>

#include "registry/api/handlers/handlers.h"

namespace slicewatch {
namespace {

constexpr std::size_t kMaxSmallVerdictWeight = 128;
// Thousands of single-host slices can have the same name.
constexpr std::size_t kMaxCandidateIds = 1000;

// Owns its values, so that a long poll can repeat the lookup after the handler returns.
struct SliceLookup {
  std::string name;
  bool is_read_only = true;
  std::optional<Digest> host_key_digest;  // set for an agent, which may read only its host's slice
};

SliceLookup make_slice_lookup(const RequestContext& context, std::string_view name) {
  SliceLookup lookup{std::string(name), context.request.method == "GET"};
  if (context.token.role == Role::kAgent)
    lookup.host_key_digest = compute_sha256(find_field_value(context.request.headers, kHostKeyHeader));
  return lookup;
}

std::vector<SharedVerdict> find_slices(SliceTable& slices, const SliceLookup& lookup) {
  auto matches = slices.find_slices(lookup.name);
  std::erase_if(matches, [&](const SharedVerdict& slice) {
    return lookup.host_key_digest && std::ranges::none_of(slices.get_members(slice->id), [&](const Host* host) {
             return is_equal_constant_time(host->record.key_digest, *lookup.host_key_digest);
           });
  });
  // A recreated single-host TPU is a new slice with the old name. A read resolves that name to the only live slice.
  const auto is_dead_single_host = [](const SharedVerdict& slice) {
    return slice->shape.host_count == 1 && slice->hosts.size() == 1 && slice->hosts.front().state == HostState::kDead;
  };
  if (lookup.is_read_only && std::ranges::count_if(matches, is_dead_single_host) + 1 == std::ssize(matches))
    std::erase_if(matches, is_dead_single_host);
  return matches;
}

HttpError make_ambiguous_name_error(std::string_view name, const std::vector<SharedVerdict>& slices) {
  std::vector<std::string> ids;
  std::vector<std::string> descriptions;
  for (const SharedVerdict& slice : slices | std::views::take(kMaxCandidateIds)) {
    ids.push_back(slice->id);
    descriptions.push_back(slice->scope.empty() ? slice->id : fmt::format("{} (in {})", slice->id, slice->scope));
  }
  HttpError error(409, fmt::format("{} slices are named {}. Use an id: {}", slices.size(), quote_text(name),
                                   format_truncated_list(descriptions, 10)));
  error.candidates = std::move(ids);
  return error;
}

SharedVerdict find_unique_slice(SliceTable& slices, const SliceLookup& lookup) {
  const auto matches = find_slices(slices, lookup);
  if (matches.empty() && lookup.host_key_digest)
    throw HttpError(403, fmt::format("an agent token can read only the slice of the host in {}", kHostKeyHeader));
  if (matches.empty()) throw HttpError(404, "no slice has the name or id " + quote_text(lookup.name));
  if (matches.size() > 1) throw make_ambiguous_name_error(lookup.name, matches);
  return matches.front();
}

void handle_get_slice(const RequestContext& context) {
  ApiServices& api = context.api;
  const Query query(context.request, {"brief", "wait_for", "wait_seconds"});
  const SliceLookup lookup = make_slice_lookup(context, context.id);
  const auto respond = [&api, writer = context.writer, lookup, is_brief = query.is_enabled("brief")] {
    const SharedVerdict slice = find_unique_slice(api.slices, lookup);
    api.encoder.send_response(
        writer, [slice, is_brief](WallOffset offset) { return encode_verdict(*slice, is_brief, offset); }, {},
        is_brief || get_slice_weight(slice) <= kMaxSmallVerdictWeight);
  };
  const auto goal = query.parse_parameter("wait_for", parse_enum<Goal>);
  if (!goal) {
    respond();
    return;
  }
  // Only `respond` checks an agent's host key, because that scans every host of the slice.
  const auto is_ready = [&api, unrestricted_lookup = SliceLookup{lookup.name}, goal = *goal] {
    const auto matches = find_slices(api.slices, unrestricted_lookup);
    return matches.size() > 1 || (matches.size() == 1 && meets_goal(matches.front()->state, goal));
  };
  api.long_polls.add_poll(make_slice_topic(lookup.name), query.parse_wait_timeout(),
                          {context.writer, is_ready, respond, 2 * lookup.name.size()});
}

void handle_list_slices(const RequestContext& context) {
  SliceTable& slices = context.api.slices;
  const Query query(context.request, {"state", "name_contains", "brief", "after", "limit"}, Query::Filters::kAll);
  const bool is_brief = query.is_enabled("brief");
  const std::size_t hosts_per_slice = context.api.fleet.size() / std::max(1, slices.count_slices({}).count_all());
  const PageRequest page_request = query.parse_page_request(1 + (kHostsPerStep / (1 + hosts_per_slice)));
  const auto extend_page =
      [&slices, filter = query.parse_filter(slices), state = query.parse_parameter("state", parse_enum<SliceState>),
       name_substring = query.get_string("name_contains"), page_request](PartialPage<SharedVerdict> page) {
        return slices.list_slices(filter, state, page_request, name_substring, std::move(page));
      };
  send_page<SharedVerdict>(context, extend_page, [is_brief](const Page<SharedVerdict>& page, WallOffset offset) {
    return encode_slices(page, is_brief, offset);
  });
}

void handle_forget_slice(const RequestContext& context) {
  const auto members = context.api.slices.get_members(resolve_slice(context, context.id)->id);
  for (const Host* host : std::vector(std::from_range, members))
    context.api.fleet.forget_host(host->liveness_entry->host_id);
  context.send_after_commit({.status = 204});
}

}  // namespace

SharedVerdict resolve_slice(const RequestContext& context, std::string_view name) {
  return find_unique_slice(context.api.slices, make_slice_lookup(context, name));
}

void add_slice_routes(std::vector<Route>& routes) {
  routes.push_back({"GET /v1/slices/{id}", kReaderRoles | kAgentRole, handle_get_slice});
  routes.push_back({"DELETE /v1/slices/{id}", kAdminRole, handle_forget_slice});
  routes.push_back({"GET /v1/slices", kReaderRoles, handle_list_slices, RequestClass::kBulk});
}

}  // namespace slicewatch
