#pragma once

#include <deque>
#include <queue>
#include <random>

#include "bench/load/load_connection.h"
#include "model/report.h"
#include "util/time.h"

namespace slicewatch {

// Simulates many hosts on one thread, each with the agent's protocol and heartbeat interval.
class LoadGenerator {
 public:
  struct Options {
    std::vector<std::string> urls;
    std::string token;
    std::size_t shared_connection_count = 0;  // 0 means one connection per host, with kHeartbeatTimeout
    std::size_t max_concurrent_joins = 128;
    int changes_per_second = 0;
  };
  struct Statistics {
    std::int64_t heartbeat_count = 0;
    std::int64_t report_count = 0;
    std::int64_t failure_count = 0;
    Millis max_heartbeat_latency{};
  };

  LoadGenerator(Options options, std::vector<Report> reports);

  // Sends the requests that are due, then polls for responses for up to 1 ms.
  void run_iteration();
  bool has_joined() const { return joined_count_ == hosts_.size(); }
  Statistics take_statistics() { return std::exchange(statistics_, {}); }
  // The last `count` hosts send one simultaneous heartbeat and then stop. A `count` of 0 resumes all hosts.
  void freeze_hosts(std::size_t count);

 private:
  struct Host {
    Report report;
    std::string heartbeat_request;
    int revision = 0;
    bool is_report_delivered = false;
    bool has_joined = false;
    Millis interval{};
    Time next_heartbeat_time;
    Time due_time = Time::max();  // Time::max() while a response is pending
  };
  struct PendingRequest {
    std::size_t host_index = 0;
    Time send_time;
  };
  struct ConnectionSlot {
    std::unique_ptr<LoadConnection> connection;
    std::deque<PendingRequest> pending_requests;
    std::size_t url_index = 0;
    bool is_connecting = false;  // no response has been received yet
  };

  void schedule_request(std::size_t host_index, Time due_time);
  void queue_host_request(std::size_t host_index, Time now);
  void process_io(ConnectionSlot& slot, Time now);
  void handle_response(const PendingRequest& request, LoadConnection::Response response, Time now);
  std::uint32_t select_slot(std::size_t host_index) const;
  void schedule_heartbeat(const PendingRequest& request, Millis interval, Time now);
  void close_connection(ConnectionSlot& slot, Time now);
  void change_random_report(Time now);
  std::string format_request_head(const Host& host, const char* method, const char* route) const;

  Options options_;
  std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> tls_{nullptr, SSL_CTX_free};
  FileDescriptor epoll_;
  std::vector<Host> hosts_;
  std::vector<ConnectionSlot> slots_;
  std::vector<ConnectionSlot*> slots_to_flush_;
  std::priority_queue<std::pair<Time, std::size_t>, std::vector<std::pair<Time, std::size_t>>, std::greater<>>
      schedule_;
  std::size_t started_count_ = 0;
  std::size_t joined_count_ = 0;
  std::size_t frozen_count_ = 0;
  std::size_t connecting_count_ = 0;
  Time next_timeout_check_;
  Time last_iteration_time_;
  double pending_change_count_ = 0;
  std::minstd_rand random_{std::random_device()()};
  Statistics statistics_;
};

}  // namespace slicewatch
