#include "registry/store/checksums.h"

#include <charconv>

#include "os/secrets.h"
#include "util/digest.h"

namespace slicewatch {
namespace {

constexpr std::size_t kHexDigits = 16;
constexpr std::string_view kFenceKey = "counter/fence";

std::uint64_t hash_pair(std::string_view first, std::string_view second) {
  return truncate_digest(compute_sha256(std::string(first).append(1, '\0').append(second)));
}

std::string format_checksum(std::uint64_t checksum) { return fmt::format("#{:016x}", checksum); }

std::string_view skip_checksum(std::string_view value) {
  return value.starts_with('#') ? value.substr(std::min(value.size(), 1 + kHexDigits)) : value;
}

void verify_checksum(std::string_view value, std::uint64_t expected) {
  if (value.starts_with('#') && !value.starts_with(format_checksum(expected)))
    throw InputError("the checksum does not match the content");
}

template <typename Integer>
Integer parse_digits(std::string_view digits, int base) {
  Integer number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  return number;
}

}  // namespace

std::string CommitRecord::encode() const {
  const std::string fields = fmt::format("{:016x}{:016x}{:016x}", sequence, fence, checksum_sum);
  return format_checksum(hash_pair(kCommitKey, fields)) + fields;
}

CommitRecord CommitRecord::decode(std::string_view value) {
  const std::string_view fields = strip_checksum(kCommitKey, value);
  if (!value.starts_with('#') || fields.size() != 3 * kHexDigits) throw InputError("not a valid commit record");
  return {parse_digits<std::int64_t>(fields.substr(0, kHexDigits), 16),
          parse_digits<std::int64_t>(fields.substr(kHexDigits, kHexDigits), 16),
          parse_digits<std::uint64_t>(fields.substr(2 * kHexDigits), 16)};
}

std::string_view strip_checksum(std::string_view key, std::string_view value) {
  const std::string_view json = skip_checksum(value);
  verify_checksum(value, hash_pair(key, json));
  return json;
}

RecordChecksums::RecordChecksums(std::int64_t last_sequence) : salt_(generate_secret()), last_commit_{last_sequence} {}

Store::Visitor RecordChecksums::make_verifier(Store::Visitor visit) {
  return [this, visit_json = std::move(visit)](std::string_view key, std::string_view value) {
    if (key == kCommitKey) {
      last_commit_ = CommitRecord::decode(value);
      return;
    }
    const std::string_view json = skip_checksum(value);
    has_format_2_records_ = has_format_2_records_ || json.size() < value.size();
    verify_checksum(value, update_record(key, json));
    visit_json(key, json);
  };
}

void RecordChecksums::verify_sum(std::string_view store_name) const {
  if (last_commit_.sequence == 0 && has_format_2_records_)
    throw DamagedStoreError(fmt::format("{} is damaged: its commit record is missing", store_name));
  if (last_commit_.sequence != 0 && last_commit_.checksum_sum != sum_) {
    throw DamagedStoreError(fmt::format("{} is damaged: a record was deleted, added or changed outside commit {}",
                                        store_name, last_commit_.sequence));
  }
}

std::vector<Store::Write> RecordChecksums::add_checksums(const std::vector<Store::Write>& writes) {
  std::vector<Store::Write> checksummed_writes;
  checksummed_writes.reserve(writes.size() + 1);
  for (const auto& [key, json] : writes) {
    const std::uint64_t checksum = update_record(key, json);
    checksummed_writes.push_back(
        {key, json.transform([&](const std::string& text) { return format_checksum(checksum) + text; })});
  }
  last_commit_ = {last_commit_.sequence + 1, fence_, sum_};
  checksummed_writes.push_back({std::string(kCommitKey), last_commit_.encode()});
  return checksummed_writes;
}

std::uint64_t RecordChecksums::update_record(std::string_view key, std::optional<std::string_view> json) {
  const std::uint64_t key_hash = hash_pair(salt_, key);
  const std::uint64_t checksum = json ? hash_pair(key, *json) : 0;
  sum_ += checksum - std::exchange(checksums_by_key_hash_[key_hash], checksum);
  if (!json) checksums_by_key_hash_.erase(key_hash);
  if (json && key == kFenceKey) fence_ = parse_digits<std::int64_t>(*json, 10);
  return checksum;
}

}  // namespace slicewatch
