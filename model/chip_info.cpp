#include "model/chip_info.h"

#include <fmt/format.h>

#include <stdexcept>

namespace slicewatch {
namespace {

void append_field(std::string& packed, std::string_view bytes) {
  if (bytes.size() > UINT8_MAX) throw std::logic_error("a chip info key or value is longer than 255 bytes");
  packed.append(1, static_cast<char>(bytes.size())).append(bytes);
}

std::string_view consume_field(std::string_view& remaining) {
  const std::string_view bytes = remaining.substr(1, static_cast<unsigned char>(remaining.front()));
  remaining.remove_prefix(1 + bytes.size());
  return bytes;
}

ChipInfo::Value decode_value(char type_index, std::string_view text) {
  if (type_index == 0) return text == "true";
  if (type_index == 1) return std::int64_t{std::stoll(std::string(text))};
  return text;
}

}  // namespace

ChipInfo::ChipInfo(const Entries& entries) {
  std::string packed;
  for (const auto& [key, value] : entries) {
    packed += static_cast<char>(value.index());
    append_field(packed, key);
    std::visit([&](auto alternative) { append_field(packed, fmt::to_string(alternative)); }, value);
  }
  packed_.assign_range(packed);
}

void ChipInfo::set(std::string_view key, const Value& value) {
  Entries decoded_entries = get_entries();
  decoded_entries[key] = value;
  *this = ChipInfo(decoded_entries);
}

ChipInfo::Entries ChipInfo::get_entries() const {
  Entries decoded_entries;
  for (std::string_view remaining(packed_.data(), packed_.size()); !remaining.empty();) {
    const char type_index = remaining.front();
    remaining.remove_prefix(1);
    const std::string_view key = consume_field(remaining);
    decoded_entries.emplace_hint(decoded_entries.end(), key, decode_value(type_index, consume_field(remaining)));
  }
  return decoded_entries;
}

}  // namespace slicewatch
