#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "util/time.h"

namespace slicewatch {

// The hosts whose agents have recently contacted a standby. An agent does so when it cannot reach the leader.
struct AgentContacts {
  std::size_t host_count = 0;
  std::vector<std::string> host_ids;  // all hosts, or a sample of at most 32 KiB

  // Returns the empty string if `host_count` is 0.
  std::string encode() const;
  // Returns no contacts if `text` is invalid.
  static AgentContacts decode(std::string_view text);
};

// A standby's record of agent contacts. Thread-safe.
class AgentContactLog {
 public:
  void add_contact(const std::string& host_id, Time now);
  AgentContacts get_recent_contacts(Time now);

 private:
  std::mutex mutex_;
  std::map<std::string, Time> last_contacts_;
};

}  // namespace slicewatch
