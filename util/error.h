#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string_view>
#include <utility>

namespace slicewatch {

// Invalid input from a user or a peer. The message names the cause and is displayed unchanged.
class InputError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// Calls `parse`. If it throws InputError, rethrows with `source` as a prefix of the message.
template <typename Parse>
auto with_error_context(std::string_view source, const Parse& parse) {
  try {
    return parse();
  } catch (const InputError& error) {
    throw InputError("{}: {}", source, error.what());
  }
}

}  // namespace slicewatch
