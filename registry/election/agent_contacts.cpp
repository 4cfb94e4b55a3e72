#include "registry/election/agent_contacts.h"

#include "protocol/json_builder.h"

namespace slicewatch {
namespace {

// Longer than an agent takes to time out on two other addresses and back off.
constexpr std::chrono::seconds kContactLifetime{4};
constexpr std::size_t kMaxContacts = 250'000;
constexpr std::size_t kMaxListedBytes = std::size_t{32} << 10U;

}  // namespace

std::string AgentContacts::encode() const {
  return host_count == 0 ? "" : dump_json({{"host_count", host_count}, {"host_ids", host_ids}});
}

AgentContacts AgentContacts::decode(std::string_view text) {
  try {
    const Json document = parse_json(text);
    const JsonField contacts(document);
    return {static_cast<std::size_t>(contacts.at("host_count").get_count()),
            contacts.at("host_ids").decode_array([](const JsonField& host_id) { return host_id.get_string(); })};
  } catch (const InputError&) {
    return {};
  }
}

void AgentContactLog::add_contact(const std::string& host_id, Time now) {
  const std::scoped_lock lock(mutex_);
  if (host_id.size() <= kMaxNameBytes && (last_contacts_.size() < kMaxContacts || last_contacts_.contains(host_id)))
    last_contacts_[host_id] = now;
}

AgentContacts AgentContactLog::get_recent_contacts(Time now) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(last_contacts_, [&](const auto& contact) { return now - contact.second > kContactLifetime; });
  AgentContacts contacts{last_contacts_.size()};
  std::size_t byte_count = 0;
  for (const auto& [host_id, time] : last_contacts_) {
    byte_count += host_id.size() + 3;
    if (byte_count > kMaxListedBytes) break;
    contacts.host_ids.push_back(host_id);
  }
  return contacts;
}

}  // namespace slicewatch
