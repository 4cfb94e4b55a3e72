#include "registry/api/response_encoder.h"

namespace slicewatch {

void ResponseEncoder::send_response(const ResponseWriter& writer, std::function<std::string(WallOffset)> encode,
                                    HttpResponse response, bool is_small) {
  if (is_small) {
    response.body = encode(clock_.get_offset());
    writer.send(std::move(response));
    return;
  }
  const ClientId client_id = writer.get_client_id();
  scheduler_.begin_encoding(client_id);
  executor_.post([this, client_id, writer_copy = writer, encode_body = std::move(encode), response,
                  wall_offset = clock_.get_offset()]() mutable {
    std::exception_ptr error;
    try {
      response.body = encode_body(wall_offset);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    // `writer_copy` is moved because its connection must not be destroyed on this thread.
    loop_.post([this, client_id, error = std::move(error), loop_writer = std::move(writer_copy),
                result = std::move(response)]() mutable {
      scheduler_.end_encoding(client_id);
      loop_writer.send_error_on_exception(
          [&] { error ? std::rethrow_exception(error) : loop_writer.send(std::move(result)); });
    });
  });
}

}  // namespace slicewatch
