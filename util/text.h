#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace slicewatch {

inline constexpr std::size_t kMaxNameBytes = 253;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_alnum(char c) { return is_digit(c) || is_lower(c) || is_upper(c); }

// Returns true if `text` is one or more decimal digits.
bool is_number(std::string_view text);
// Returns true if `text` is non-empty ASCII without spaces or control characters, and so is safe in an HTTP header.
bool is_visible_ascii(std::string_view text);
// Returns true if `text` is non-empty and contains only letters, digits and characters from `punctuation`.
bool has_only_alnum_and(std::string_view text, std::string_view punctuation);

std::string_view trim(std::string_view text, std::string_view characters = " \t\r\n");
std::string_view strip_byte_order_mark(std::string_view text);
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
// Trims each segment and keeps empty segments.
std::vector<std::string_view> split(std::string_view text, char separator);
// Returns the substring after the last `separator`, or all of `text` if there is no separator.
std::string_view get_last_segment(std::string_view text, char separator);

// The parse functions throw InputError if `text` is invalid.
int parse_int(std::string_view text, int min_value, int max_value);
// Accepts "true" and "false", ignoring case.
bool parse_bool(std::string_view text);
// Accepts up to kMaxNameBytes visible ASCII characters other than commas.
std::string parse_name(std::string_view text);
// Accepts an IP address or a host name, but nothing that a shell or ssh could interpret as syntax or an option.
std::string parse_address(std::string_view text);
// Accepts a user-chosen name of a token, reservation or request.
std::string parse_identifier(std::string_view text, std::size_t max_bytes);

// Escapes control characters and invalid UTF-8, to prevent terminal escape sequences and forged log lines.
std::string escape_unprintable(std::string_view text);
// Truncates at a UTF-8 character boundary to at most `max_bytes`, including a final "..." if `text` is too long.
std::string truncate_text(std::string_view text, std::size_t max_bytes);
// For untrusted text that is included in a report.
std::string escape_and_truncate(std::string_view text, std::size_t max_bytes);
inline constexpr std::string_view kTokenPrefix = "swt_";
inline constexpr std::string_view kJoinPrefix = "swj1_";
// Redacts tokens and join strings, which would appear in error messages when passed as the wrong argument.
std::string redact_secrets(std::string_view text);
// Truncates, redacts, escapes and quotes untrusted `text` for an error message.
std::string quote_text(std::string_view text);

// Returns "address:port", with brackets around an IPv6 address.
std::string format_host_port(std::string_view address, int port);
// Returns, for example, "1 chip" or "4 chips".
std::string format_count(std::size_t count, std::string_view noun);
// Lists the first `max_items` items and counts the others: "a, b and 3 more".
std::string format_truncated_list(const std::vector<std::string>& items, std::size_t max_items = 4);
// Returns the candidate with the smallest edit distance to `word`.
std::string_view find_closest_match(std::string_view word, const std::vector<std::string_view>& candidates);

// Returns a non-cryptographic hash as 16 hex digits. The value is stable across releases and machines.
std::string compute_fingerprint(std::string_view text);

}  // namespace slicewatch
