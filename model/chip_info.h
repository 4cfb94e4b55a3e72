#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <variant>
#include <vector>

namespace slicewatch {

// Chip attributes that verdicts do not use, such as "uuid" or "memory_bytes". The registry only forwards them, so they
// are packed: as a map, one GPU's attributes would use as much memory as the remainder of the host's report.
class ChipInfo {
 public:
  using Value = std::variant<bool, std::int64_t, std::string_view>;
  using Entries = std::map<std::string_view, Value>;

  ChipInfo() = default;
  // Keys and string values must not be longer than kMaxNameBytes.
  explicit ChipInfo(const Entries& entries);

  void set(std::string_view key, const Value& value);
  // The returned string views point into this object.
  Entries get_entries() const;
  bool empty() const { return packed_.empty(); }
  bool operator==(const ChipInfo&) const = default;

 private:
  // Per entry: the index of the type in `Value` (1 byte), then the key and the value as text, each with a 1-byte
  // length.
  std::vector<char> packed_;
};

}  // namespace slicewatch
