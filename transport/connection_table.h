#pragma once

#include <array>
#include <list>

#include "transport/http_server.h"

namespace slicewatch {

// A server's open connections and their eviction policy. At `limit_`, the oldest unauthenticated connection is closed
// first, so a new connection can always be accepted. kClient connections get at most half of `limit_`, and are evicted
// in favour of kCritical connections.
class ConnectionTable {
 public:
  struct Entry {
    HttpConnection* connection = nullptr;
    ConnectionPriority priority = ConnectionPriority::kUnauthenticated;
    bool is_closed = false;
    std::size_t buffered_bytes = 0;
  };
  using Handle = std::list<Entry>::iterator;

  static constexpr std::size_t kMaxBufferedBytes = std::size_t{256} << 20U;

  void set_limit(std::size_t max_connections) { limit_ = max_connections; }
  std::size_t size() const { return get_list(ConnectionPriority::kUnauthenticated).size() + count_authenticated(); }

  Handle add(HttpConnection& connection);
  void remove(Handle entry);
  void mark_closed(Handle entry);
  // Call before `add`.
  void evict_if_full();
  // `entry` must be unauthenticated. Returns false if `priority` is at its limit.
  bool raise_priority(Handle entry, ConnectionPriority priority);
  std::string describe_limit(ConnectionPriority priority) const;
  // Returns false if every connection is kCritical or a busy kClient.
  bool evict_lowest_priority();
  void check_timeouts();

  // `bytes` is the size of the connection's partial request and unsent responses.
  void set_buffered_bytes(Handle entry, std::size_t bytes) {
    buffered_bytes_ += bytes - std::exchange(entry->buffered_bytes, bytes);
  }
  bool is_over_buffer_limit() const { return buffered_bytes_ > kMaxBufferedBytes; }

 private:
  std::list<Entry>& get_list(ConnectionPriority priority) { return open_.at(std::to_underlying(priority)); }
  const std::list<Entry>& get_list(ConnectionPriority priority) const { return open_.at(std::to_underlying(priority)); }
  std::size_t count_authenticated() const;
  std::size_t get_authenticated_limit() const;
  bool evict_client(bool include_busy);

  std::array<std::list<Entry>, 3> open_;  // indexed by priority; oldest first
  std::list<Entry> closed_;               // closed, but still referenced by a handler or a ResponseWriter
  std::size_t limit_ = 256;
  std::size_t buffered_bytes_ = 0;
};

}  // namespace slicewatch
