#include "client/join_string.h"

#include "os/secrets.h"
#include "protocol/json_builder.h"
#include "transport/base64.h"
#include "transport/certificates.h"
#include "transport/url.h"

namespace slicewatch {
namespace {

constexpr std::size_t kChecksumDigits = 8;

std::string compute_checksum(std::string_view payload) {
  return to_hex(compute_sha256(payload)).substr(0, kChecksumDigits);
}

JoinCredentials decode_join_payload(const JsonField& field) {
  JoinCredentials join{.role = field.at("role").parse_with(parse_enum<Role>)};
  join.credentials.urls = field.at("registry").parse_with(parse_server_urls);
  join.credentials.token = field.at("token").parse_with(parse_secret);
  if (const auto pin = field.find("pin")) join.credentials.pin = pin->parse_with(parse_pin);
  validate_pin_scheme(join.credentials);
  return join;
}

}  // namespace

void validate_pin_scheme(const RegistryCredentials& credentials) {
  for (const std::string& url : credentials.urls) {
    if (!credentials.pin.empty() && !url.starts_with("https://"))
      throw InputError("{} is plain HTTP, but a pin requires TLS: use https://", quote_text(url));
  }
}

std::string encode_join_string(const JoinCredentials& join) {
  const auto& [urls, token, pin] = join.credentials;
  Json object{{"registry", fmt::to_string(fmt::join(urls, ","))}, {"role", to_string(join.role)}, {"token", token}};
  if (!pin.empty()) object["pin"] = pin;
  const std::string payload = to_base64url(dump_json(object));
  return std::string(kJoinPrefix) + payload + compute_checksum(payload);
}

JoinCredentials parse_join_string(std::string_view text) {
  std::string join_string(trim(strip_byte_order_mark(text), " \t\r\n\"'"));
  std::erase_if(join_string, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  if (join_string.empty()) throw InputError("the join string is empty");
  if (join_string.contains('\0')) throw InputError("the join string contains NUL bytes: it must be UTF-8, not UTF-16");
  if (!join_string.starts_with(kJoinPrefix)) {
    throw InputError(
        "{}, which starts with {} and comes from `slicewatch join-token`",
        join_string.starts_with(kTokenPrefix) ? "this is a token, not a join string" : "expected only a join string",
        kJoinPrefix);
  }
  const std::string_view body = std::string_view(join_string).substr(kJoinPrefix.size());
  const std::string_view payload = body.substr(0, body.size() - std::min(body.size(), kChecksumDigits));
  const auto json = from_base64(payload);
  if (!json || body.substr(payload.size()) != compute_checksum(payload)) {
    throw InputError(
        "the join string is truncated, modified or followed by other text (checksum mismatch): copy it again");
  }
  const Json document = parse_json(*json);
  return with_error_context("the join string", [&] { return decode_join_payload(JsonField(document)); });
}

}  // namespace slicewatch
