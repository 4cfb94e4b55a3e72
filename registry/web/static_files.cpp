#include "registry/web/static_files.h"

#include <map>

#include "util/text.h"

namespace slicewatch {

std::optional<HttpResponse> find_static_file(std::string_view name) {
  static const std::map<std::string_view, std::string_view> kFiles{
#include "web_files.inc"
  };
  static const std::map<std::string_view, std::string_view> kContentTypes{{"html", "text/html; charset=utf-8"},
                                                                          {"css", "text/css; charset=utf-8"},
                                                                          {"js", "text/javascript; charset=utf-8"},
                                                                          {"json", "application/json"},
                                                                          {"svg", "image/svg+xml"}};
  const auto file = kFiles.find(name.empty() ? "index.html" : name);
  if (file == kFiles.end()) return std::nullopt;
  // If text from a host were ever parsed as HTML, this policy would stop it from running scripts or leaking the token.
  return HttpResponse{.body = std::string(file->second),
                      .headers = {{"Content-Security-Policy",
                                   "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
                                  {"X-Content-Type-Options", "nosniff"},
                                  {"Referrer-Policy", "no-referrer"}},
                      .content_type = kContentTypes.at(get_last_segment(file->first, '.'))};
}

}  // namespace slicewatch
