#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string>

namespace slicewatch {

// A well-formed operation that the scheduler rejects. The state is unchanged.
class OperationError : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t { kNotFound, kNotOwner, kConflict, kShortage, kLimit };
  using enum Kind;

  template <typename... Args>
  OperationError(Kind error_kind, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), kind(error_kind) {}

  Kind kind;
};

// The token that authenticated an operation.
struct Caller {
  std::string name;
  bool is_admin = false;

  bool can_modify(std::string_view owner) const { return is_admin || name == owner; }
  void check_can_modify(std::string_view resource_kind, std::string_view id, std::string_view owner) const {
    if (can_modify(owner)) return;
    throw OperationError(OperationError::kNotOwner, "the {} {} belongs to {}: only that token and admins may change it",
                         resource_kind, id, owner);
  }
};

}  // namespace slicewatch
