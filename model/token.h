#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "util/digest.h"
#include "util/enum_names.h"
#include "util/text.h"
#include "util/time.h"

namespace slicewatch {

enum class Role : std::uint8_t { kAdmin, kUser, kReader, kAgent };
constexpr auto get_enum_names(Role /*tag*/) { return make_string_array("admin", "user", "reader", "agent"); }

struct Token {
  std::string name;  // a built-in token is named after its role
  Role role = Role::kReader;
  Digest digest{};
  std::optional<Time> created_at;    // nullopt for a built-in token
  std::optional<Time> last_used_at;  // nullopt if unused since the registry started
  std::string last_host_id;          // the last host that reported with this token
};

// Throws InputError.
inline std::string parse_token_name(std::string_view text) { return parse_identifier(text, 63); }

}  // namespace slicewatch
