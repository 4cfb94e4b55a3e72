#include "util/text.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <ranges>
#include <span>

#include "util/error.h"

namespace slicewatch {
namespace {

bool is_continuation_byte(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U; }

// Returns the byte length of the first character of `text`, or 0 if it is invalid UTF-8 or a control character.
std::size_t get_printable_length(std::string_view text) {
  const auto lead_byte = static_cast<unsigned char>(text.front());
  if (lead_byte < 0x80) return lead_byte >= 0x20 && lead_byte != 0x7f ? 1 : 0;
  if (lead_byte < 0xc2 || lead_byte > 0xf4) return 0;
  const std::size_t length = 2U + (lead_byte >= 0xe0 ? 1 : 0) + (lead_byte >= 0xf0 ? 1 : 0);
  if (text.size() < length) return 0;
  std::uint32_t code_point = lead_byte & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!is_continuation_byte(byte)) return 0;
    code_point = code_point << 6U | (static_cast<unsigned char>(byte) & 0x3fU);
  }
  const bool is_overlong = (length == 3 && code_point < 0x800) || (length == 4 && code_point < 0x10000);
  const bool is_invalid = (code_point >= 0xd800 && code_point <= 0xdfff) || code_point > 0x10ffff;
  const bool is_bidi = (code_point >= 0x2028 && code_point <= 0x202e) || (code_point >= 0x2066 && code_point <= 0x2069);
  return code_point < 0xa0 || is_overlong || is_invalid || is_bidi ? 0 : length;
}

std::size_t compute_edit_distance(std::string_view from, std::string_view to) {
  auto row = std::views::iota(0UZ, to.size() + 1) | std::ranges::to<std::vector>();
  for (const char character : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t substitution_cost = diagonal + (character == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({substitution_cost, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

bool is_number(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_digit); }

bool is_visible_ascii(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

std::string_view trim(std::string_view text, std::string_view characters) {
  const auto first = text.find_first_not_of(characters);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(characters) - first + 1);
}

std::string_view strip_byte_order_mark(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

std::string to_lower(std::string_view text) {
  const auto convert = [](char c) { return is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c; };
  return text | std::views::transform(convert) | std::ranges::to<std::string>();
}

std::string to_upper(std::string_view text) {
  const auto convert = [](char c) { return is_lower(c) ? static_cast<char>(c - 'a' + 'A') : c; };
  return text | std::views::transform(convert) | std::ranges::to<std::string>();
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  if (text.empty()) return {text};  // views::split would yield no segment
  const auto trim_segment = [](const auto& segment) { return trim(std::string_view(segment)); };
  return text | std::views::split(separator) | std::views::transform(trim_segment) | std::ranges::to<std::vector>();
}

std::string_view get_last_segment(std::string_view text, char separator) {
  return text.substr(text.rfind(separator) + 1);
}

int parse_int(std::string_view text, int min_value, int max_value) {
  text = trim(text);
  int value = 0;
  const std::errc error = std::from_chars(text.data(), text.data() + text.size(), value).ec;
  if (!is_number(text) || error != std::errc{} || value < min_value || value > max_value)
    throw InputError("{} is not an integer from {} to {}", quote_text(text), min_value, max_value);
  return value;
}

bool parse_bool(std::string_view text) {
  const std::string word = to_lower(trim(text));
  if (word != "true" && word != "false") throw InputError("{} is not true or false", quote_text(text));
  return word == "true";
}

bool has_only_alnum_and(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) { return is_alnum(c) || punctuation.contains(c); });
}

std::string parse_name(std::string_view text) {
  text = trim(text);
  if (text.size() > kMaxNameBytes || !is_visible_ascii(text) || text.contains(',')) {
    throw InputError("{} is not a name: use 1 to {} ASCII characters, without spaces or commas", quote_text(text),
                     kMaxNameBytes);
  }
  return std::string(text);
}

std::string parse_address(std::string_view text) {
  text = trim(text);
  if (text.size() > kMaxNameBytes || text.starts_with('-') || !has_only_alnum_and(text, "-._:"))
    throw InputError("{} is not an IP address or a host name", quote_text(text));
  return std::string(text);
}

std::string format_host_port(std::string_view address, int port) {
  return address.contains(':') ? fmt::format("[{}]:{}", address, port) : fmt::format("{}:{}", address, port);
}

std::string parse_identifier(std::string_view text, std::size_t max_bytes) {
  if (text.size() > max_bytes || !has_only_alnum_and(text, "-_.@") || !is_alnum(text.front()) ||
      redact_secrets(text) != text) {
    throw InputError("{} is not a name: use up to {} letters, digits and -_.@, and start with a letter or digit",
                     quote_text(text), max_bytes);
  }
  return std::string(text);
}

std::string escape_unprintable(std::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  while (!text.empty()) {
    const std::size_t length = get_printable_length(text);
    if (length == 0) escaped += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    escaped += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return escaped;
}

std::string truncate_text(std::string_view text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  std::size_t end = max_bytes - 3;
  while (end > 0 && is_continuation_byte(text[end])) --end;
  return std::string(text.substr(0, end)) + "...";
}

std::string escape_and_truncate(std::string_view text, std::size_t max_bytes) {
  return truncate_text(escape_unprintable(text), max_bytes);
}

std::string redact_secrets(std::string_view text) {
  constexpr std::size_t kMinSecretLength = 16;
  std::string redacted(text);
  for (const auto prefix : {kTokenPrefix, kJoinPrefix}) {
    for (std::size_t start = 0; (start = redacted.find(prefix, start)) != std::string::npos;) {
      start += prefix.size();
      std::size_t end = start;
      while (end < redacted.size() && has_only_alnum_and({&redacted[end], 1}, "-_")) ++end;
      if (end - start >= kMinSecretLength) redacted.replace(start, end - start, "...");
    }
  }
  return redacted;
}

std::string quote_text(std::string_view text) {
  return '"' + escape_unprintable(redact_secrets(truncate_text(text, 80))) + '"';
}

std::string format_count(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_truncated_list(const std::vector<std::string>& items, std::size_t max_items) {
  if (items.size() <= max_items) return fmt::to_string(fmt::join(items, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span(items).first(max_items), ", "), items.size() - max_items);
}

std::string_view find_closest_match(std::string_view word, const std::vector<std::string_view>& candidates) {
  const auto get_distance = [&](std::string_view other) { return compute_edit_distance(word.substr(0, 80), other); };
  return candidates.empty() ? std::string_view{} : *std::ranges::min_element(candidates, {}, get_distance);
}

std::string compute_fingerprint(std::string_view text) {
  // FNV-1a, followed by a mixing step so that similar inputs also differ in the leading digits.
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  hash = (hash ^ (hash >> 32U)) * 0x9e3779b97f4a7c15;
  return fmt::format("{:016x}", hash ^ (hash >> 32U));
}

}  // namespace slicewatch
