#include "os/secrets.h"

#include <unistd.h>

#include "util/error.h"
#include "util/text.h"

namespace slicewatch {

std::string parse_secret(std::string_view text) {
  text = trim(strip_byte_order_mark(text));
  if (text.starts_with(kJoinPrefix))
    throw InputError("this is a join string, not a token: pass it to `slicewatch join` or set SLICEWATCH_JOIN");
  if (text.empty()) throw InputError("the token is empty");
  if (text.size() > kMaxNameBytes || !is_visible_ascii(text))
    throw InputError("a token must be one line of up to {} ASCII characters without spaces", kMaxNameBytes);
  return std::string(text);
}

std::string read_secret(const Path& path) {
  const std::string content = read_input_file(path);
  return with_error_context(path.string(), [&] { return parse_secret(content); });
}

std::string generate_secret() {
  Digest random_bytes{};
  if (getentropy(random_bytes.data(), random_bytes.size()) != 0) throw_errno("get", "random bytes");
  return format_secret(random_bytes);
}

std::string format_secret(const Digest& digest) { return std::string(kTokenPrefix) + to_hex(digest).substr(0, 48); }

std::string read_or_create_secret(const Path& path) {
  if (!std::filesystem::exists(path)) write_private_file(path, generate_secret() + '\n');
  return read_secret(path);
}

}  // namespace slicewatch
