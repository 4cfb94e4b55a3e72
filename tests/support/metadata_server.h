#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "probes/system/variable_facts.h"
#include "tests/support/test_server.h"

namespace slicewatch {

// Returns the metadata of one worker of a two-host TPU VM.
Variables make_tpu_vm_metadata(const std::string& slice_name, int worker_id);

// A mock GCE metadata server on a loopback address.
class MetadataServer {
 public:
  enum class Mode : std::uint8_t { kNormal, kHang, kUnavailable, kNoFlavor, kNoFlavorOnErrors, kRedirect };

  explicit MetadataServer(Variables values) : values_(std::move(values)) {}

  MetadataServer(const MetadataServer&) = delete;
  MetadataServer& operator=(const MetadataServer&) = delete;
  ~MetadataServer();

  // Returns the value for GCE_METADATA_HOST.
  std::string get_host() const { return server_.get_url().substr(std::string_view("http://").size()); }
  void set_value(const std::string& path, const std::string& value);
  std::vector<std::string> get_requested_paths();
  std::size_t get_long_poll_count();

  std::atomic<Mode> mode = Mode::kNormal;
  std::atomic<int> remaining_failure_count = 0;  // this many requests fail with status 429

 private:
  void handle_request(const HttpRequest& request, const ResponseWriter& writer);

  HttpResponse build_response(const std::string& path) const;

  std::mutex mutex_;
  Variables values_;
  std::vector<std::string> requested_paths_;
  std::multimap<std::string, ResponseWriter> long_polls_;
  TestServer server_{
      [this](const HttpRequest& request, const ResponseWriter& writer) { handle_request(request, writer); }};
};

}  // namespace slicewatch
