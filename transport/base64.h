#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace slicewatch {

std::string to_base64(std::string_view bytes);
// Uses the URL-safe alphabet without padding, so the result needs no quoting in a shell, a URL or gcloud.
std::string to_base64url(std::string_view bytes);
// Accepts both the standard and the URL-safe alphabet.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace slicewatch
