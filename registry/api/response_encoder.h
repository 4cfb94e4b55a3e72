#pragma once

#include "os/clock.h"
#include "registry/api/request_scheduler.h"

namespace slicewatch {

// Encodes response bodies on a background thread, so that a large response never delays heartbeats.
class ResponseEncoder {
 public:
  ResponseEncoder(EventLoop& loop, RequestScheduler& scheduler, WallClock& clock)
      : loop_(loop), scheduler_(scheduler), clock_(clock) {}

  // Sends `response` with the body that `encode` returns. With `is_small`, encodes on the calling thread, which is
  // cheaper than a thread switch and does not queue behind large responses.
  void send_response(const ResponseWriter& writer, std::function<std::string(WallOffset)> encode,
                     HttpResponse response = {}, bool is_small = false);

 private:
  EventLoop& loop_;
  RequestScheduler& scheduler_;
  WallClock& clock_;
  BackgroundExecutor executor_;
};

}  // namespace slicewatch
