#include "transport/connection_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "transport/http_connection.h"

namespace slicewatch {
namespace {

// Each unauthenticated connection can be in a TLS handshake, which uses about 50 KiB.
constexpr std::size_t kMaxUnauthenticated = 8192;
constexpr std::size_t kReservedForUnauthenticated = 128;

void evict_connection(const ConnectionTable::Entry& entry) {
  entry.connection->close_with_error({429, "the server is at its limit of connections and evicted this connection"});
}

}  // namespace

ConnectionTable::Handle ConnectionTable::add(HttpConnection& connection) {
  auto& connections = get_list(ConnectionPriority::kUnauthenticated);
  return connections.insert(connections.end(), {&connection});
}

void ConnectionTable::remove(Handle entry) {
  set_buffered_bytes(entry, 0);
  (entry->is_closed ? closed_ : get_list(entry->priority)).erase(entry);
}

void ConnectionTable::mark_closed(Handle entry) {
  if (!std::exchange(entry->is_closed, true)) closed_.splice(closed_.end(), get_list(entry->priority), entry);
}

void ConnectionTable::evict_if_full() {
  if (size() >= limit_ || get_list(ConnectionPriority::kUnauthenticated).size() >= kMaxUnauthenticated)
    evict_lowest_priority();
}

std::size_t ConnectionTable::count_authenticated() const {
  return get_list(ConnectionPriority::kClient).size() + get_list(ConnectionPriority::kCritical).size();
}

std::size_t ConnectionTable::get_authenticated_limit() const {
  return limit_ - std::min(limit_ / 4, kReservedForUnauthenticated);
}

bool ConnectionTable::raise_priority(Handle entry, ConnectionPriority priority) {
  if (entry->is_closed) return false;
  const bool is_critical = priority == ConnectionPriority::kCritical;
  const bool is_full = count_authenticated() >= get_authenticated_limit() ||
                       (!is_critical && get_list(ConnectionPriority::kClient).size() >= limit_ / 2);
  if (is_full && !evict_client(is_critical)) return false;
  get_list(priority).splice(get_list(priority).end(), get_list(ConnectionPriority::kUnauthenticated), entry);
  entry->priority = priority;
  return true;
}

std::string ConnectionTable::describe_limit(ConnectionPriority priority) const {
  if (priority == ConnectionPriority::kClient && count_authenticated() < get_authenticated_limit())
    return fmt::format("the server is at its limit of {} busy clients, which is half of its connections", limit_ / 2);
  return fmt::format("the server is at its limit of {} connections", limit_);
}

bool ConnectionTable::evict_lowest_priority() {
  if (get_list(ConnectionPriority::kUnauthenticated).empty()) return evict_client(false);
  evict_connection(get_list(ConnectionPriority::kUnauthenticated).front());
  return true;
}

bool ConnectionTable::evict_client(bool include_busy) {
  auto& clients = get_list(ConnectionPriority::kClient);
  auto victim = std::ranges::find_if(clients, [](const Entry& entry) { return entry.connection->is_idle(); });
  if (victim == clients.end() && include_busy) victim = clients.begin();
  if (victim == clients.end()) return false;
  evict_connection(*victim);
  return true;
}

void ConnectionTable::check_timeouts() {
  for (auto& connections : open_) {
    // Advances `next` first, because a connection that times out is removed from the list.
    for (auto next = connections.begin(); next != connections.end();) (next++)->connection->check_timeout();
  }
}

}  // namespace slicewatch
