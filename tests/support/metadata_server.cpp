#include "tests/support/metadata_server.h"

#include <fmt/format.h>

#include "util/text.h"

namespace slicewatch {

Variables make_tpu_vm_metadata(const std::string& slice_name, int worker_id) {
  return {{"instance/id", fmt::format("811122233344455566{}", worker_id)},
          {"instance/name", fmt::format("t1v-n-0a1b2c3d-w-{}", worker_id)},
          {"instance/zone", "projects/1234/zones/us-central2-b"},
          {"instance/network-interfaces/0/ip", fmt::format("192.0.2.{}", 10 + worker_id)},
          {"instance/preempted", "FALSE"},
          {"instance/maintenance-event", "NONE"},
          {"project/project-id", "example-project"},
          {"instance/attributes/ssh-keys", "me:ssh-ed25519 SECRET"},
          {"instance/attributes/accelerator-type", "v4-16"},
          {"instance/attributes/agent-worker-number", std::to_string(worker_id)},
          {"instance/attributes/instance-id", slice_name},
          {"instance/attributes/tpu-env",
           "AGENT_IMAGE: 'registry.example/agent:stable'\nCHIPS_PER_HOST_BOUNDS: '2,2,1'\nHOST_BOUNDS: '1,1,2'\n"
           "EMPTY: ''\nTOPOLOGY: '2x2x2'\n"}};
}

// Pending responses must be destroyed before the event loop that owns their connections.
MetadataServer::~MetadataServer() {
  server_.stop();
  long_polls_.clear();
}

void MetadataServer::set_value(const std::string& path, const std::string& value) {
  const std::scoped_lock lock(mutex_);
  values_[path] = value;
  server_.get_loop().post([this, path] {
    const std::scoped_lock inner_lock(mutex_);
    while (auto long_poll = long_polls_.extract(path)) long_poll.mapped().send(build_response(path));
  });
}

std::size_t MetadataServer::get_long_poll_count() {
  const std::scoped_lock lock(mutex_);
  return long_polls_.size();
}

std::vector<std::string> MetadataServer::get_requested_paths() {
  const std::scoped_lock lock(mutex_);
  return requested_paths_;
}

void MetadataServer::handle_request(const HttpRequest& request, const ResponseWriter& writer) {
  const std::string path = fmt::to_string(fmt::join(request.path.begin() + 2, request.path.end(), "/"));
  const std::scoped_lock lock(mutex_);
  requested_paths_.push_back(path);
  if (mode == Mode::kHang) {
    server_.get_loop().schedule_after(std::chrono::minutes(1), [writer] {});
    return;
  }
  if (mode == Mode::kUnavailable) throw HttpError(503, "try again");
  if (mode == Mode::kRedirect) throw HttpError(301, "moved", {{"Location", "/computeMetadata/v1/redirected"}});
  if (remaining_failure_count > 0) {
    --remaining_failure_count;
    throw HttpError(429, "too many requests");
  }
  if (find_field_value(request.headers, "Metadata-Flavor") != "Google") throw HttpError(403, "missing header");

  const HttpResponse response = build_response(path);
  if (find_field_value(request.query, "wait_for_change") == "true" &&
      find_field_value(request.query, "last_etag") == find_field_value(response.headers, "ETag")) {
    long_polls_.emplace(path, writer);
  } else {
    writer.send(response);
  }
}

HttpResponse MetadataServer::build_response(const std::string& path) const {
  const auto value = values_.find(path);
  HttpResponse response = value == values_.end() ? HttpResponse{404, "not found"} : HttpResponse{200, value->second};
  if (response.body.contains("no notifications")) response.status = 503;
  response.headers.emplace_back("ETag", compute_fingerprint(response.body));
  if (mode != Mode::kNoFlavor && (mode != Mode::kNoFlavorOnErrors || response.status == 200))
    response.headers.emplace_back("Metadata-Flavor", "Google");
  return response;
}

}  // namespace slicewatch
