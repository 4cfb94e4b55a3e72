#include "transport/response_writer.h"

#include "transport/http_connection.h"
#include "util/error.h"

namespace slicewatch {

void ResponseWriter::send_error_on_exception(const Task& task) const {
  try {
    task();
  } catch (const HttpError& error) {
    send_error(error);
  } catch (const InputError& error) {
    send_error({400, error.what()});
  } catch (const std::exception& error) {
    send_error({500, error.what()});
  }
}

void ResponseWriter::send(HttpResponse response) const { connection_->send(std::move(response)); }
void ResponseWriter::send_error(const HttpError& error) const { connection_->send_error(error); }
void ResponseWriter::set_route_name(const char* name) const { connection_->set_route_name(name); }
void ResponseWriter::disable_timing() const { connection_->disable_timing(); }
void ResponseWriter::admit_client(ConnectionPriority priority) const { connection_->admit_client(priority); }
void ResponseWriter::set_client_id(ClientId id) const { connection_->set_client_id(id); }
ClientId ResponseWriter::get_client_id() const { return connection_->get_client_id(); }
void ResponseWriter::on_disconnect(Task task) const { connection_->on_disconnect(std::move(task)); }
Millis ResponseWriter::get_request_age() const { return connection_->get_request_age(); }
void ResponseWriter::start_stream(std::string_view content_type) const { connection_->start_stream(content_type); }
void ResponseWriter::write(std::string_view text) const { connection_->write(text); }
void ResponseWriter::end_stream() const { connection_->end_stream(); }
bool ResponseWriter::is_open() const { return connection_->is_open(); }
bool ResponseWriter::is_drained() const { return connection_->is_drained(); }

}  // namespace slicewatch
