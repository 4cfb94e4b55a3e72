#include "registry/api/handlers/handlers.h"

#include "protocol/json_builder.h"
#include "protocol/problem.h"

namespace slicewatch {

void read_optional_field(const HttpRequest& request, std::string_view key,
                         const std::function<void(const JsonField&)>& read_field) {
  const Json document = parse_json(request.body.empty() ? "{}" : request.body);
  const JsonField body(document);
  body.reject_unknown_keys({key});
  if (const auto field = body.find(key)) read_field(*field);
}

std::string parse_idempotency_key(const HttpRequest& request) {
  constexpr std::size_t kMinKeyBytes = 16;
  const std::string_view key = find_field_value(request.headers, kIdempotencyKeyHeader);
  if (!key.empty() && (key.size() < kMinKeyBytes || key.size() > kMaxNameBytes || !is_visible_ascii(key)))
    throw InputError("{}: expected {} to {} random ASCII characters", kIdempotencyKeyHeader, kMinKeyBytes,
                     kMaxNameBytes);
  return std::string(key);
}

void send_operation_error(const ResponseWriter& writer, const OperationError& error) {
  constexpr std::array kStatusByKind{404, 403, 409, 409, 422};
  error.kind == OperationError::Kind::kShortage
      ? writer.send({409, encode_problem(409, "Not enough slices", error.what(), kNotEnoughSlicesProblem)})
      : writer.send_error({kStatusByKind.at(std::to_underlying(error.kind)), error.what()});
}

}  // namespace slicewatch
