#pragma once

// A stored value is "#", a checksum of 16 hexadecimal digits, and the JSON text. The commit record has the sum of all
// checksums, so a missing or outdated record is also detected. A record that was last written in format 1 has no
// checksum prefix, and is covered only by the sum.

#include <boost/unordered/unordered_flat_map.hpp>

#include "registry/store/store.h"

namespace slicewatch {

struct CommitRecord {
  std::int64_t sequence = 0;  // increases with each commit, restore and reset
  std::int64_t fence = 0;     // the highest fencing token issued
  std::uint64_t checksum_sum = 0;

  // The result has a fixed length.
  std::string encode() const;
  // Throws InputError.
  static CommitRecord decode(std::string_view value);
};

// Returns `value` without its checksum. Throws InputError if the checksum is wrong.
std::string_view strip_checksum(std::string_view key, std::string_view value);

// Tracks the checksums of all records of one store, to verify them on load and to compute the sum for each commit.
class RecordChecksums {
 public:
  explicit RecordChecksums(std::int64_t last_sequence = 0);

  // Returns a visitor of stored records that passes verified JSON to `visit`, and otherwise throws InputError.
  Store::Visitor make_verifier(Store::Visitor visit);
  // Call it after visiting every record. Throws DamagedStoreError, which names `store_name`.
  void verify_sum(std::string_view store_name) const;
  // Adds a checksum to each value, and appends the commit record. After a failed commit, the next call must include
  // all keys of `writes` again.
  std::vector<Store::Write> add_checksums(const std::vector<Store::Write>& writes);
  // The sequence is 0 for a store that is empty or in format 1.
  const CommitRecord& get_last_commit() const { return last_commit_; }

 private:
  // Returns the checksum of the record, or 0 for a deletion.
  std::uint64_t update_record(std::string_view key, std::optional<std::string_view> json);

  std::string salt_;  // prevents a client from choosing keys whose hashes collide
  boost::unordered_flat_map<std::uint64_t, std::uint64_t> checksums_by_key_hash_;
  CommitRecord last_commit_;
  std::uint64_t sum_ = 0;
  std::int64_t fence_ = 0;
  bool has_format_2_records_ = false;
};

}  // namespace slicewatch
