#pragma once

// The keys in etcd, relative to EtcdSettings::prefix.

#include <map>

#include "registry/store/etcd_client.h"

namespace slicewatch::etcd_key {

// Followed by the record's key. The further parts of a large value append a NUL and the part number.
inline constexpr const char* kDataPrefix = "data/";
// A batch that needs several transactions is first written to the journal in full.
inline constexpr const char* kJournalPrefix = "journal/";

// The control keys are few and small, and are read in one request.
inline constexpr const char* kControlPrefix = "control/";
inline constexpr const char* kFormat = "control/format";
inline constexpr const char* kCommit = "control/commit";            // the CommitRecord
inline constexpr const char* kSequence = "control/sequence";        // the number of the leader's last transaction
inline constexpr const char* kJournalSealed = "control/sealed";     // the journal is complete and must be applied
inline constexpr const char* kCredentials = "control/credentials";  // rewritten whenever a token or secret changes
// How long the last leader may keep serving after it has lost kLeader, in milliseconds.
inline constexpr const char* kLeaseValidity = "control/proof-ms";
// These keys are attached to the lease of the registry that writes them.
inline constexpr const char* kLeader = "control/leader";
inline constexpr const char* kMembersPrefix = "control/members/";
inline constexpr const char* kContactsPrefix = "control/contacts/";  // the AgentContacts of each standby

}  // namespace slicewatch::etcd_key

namespace slicewatch {

// The control keys at one revision.
struct ControlSnapshot {
  std::map<std::string, EtcdClient::Entry, std::less<>> entries;
  std::int64_t revision = 0;

  // Returns an empty entry, with revision 0, if `key` does not exist.
  const EtcdClient::Entry& operator[](std::string_view key) const {
    static const EtcdClient::Entry kAbsentEntry;
    const auto entry = entries.find(key);
    return entry == entries.end() ? kAbsentEntry : entry->second;
  }
};

}  // namespace slicewatch
