#pragma once

#include <functional>
#include <variant>

#include "util/time.h"

namespace slicewatch {

// The part of a probe's interface that determines when ProbeRunner calls `read`. The runner calls all methods of one
// probe on one thread.
class ProbeScheduling {
 public:
  virtual ~ProbeScheduling() = default;

  // Returns the delay until the next periodic read. Override it to back off or to retry before the registered `period`.
  virtual Millis get_next_delay(Millis period) { return period; }
  // Returns a descriptor that triggers a read when it becomes readable, or -1.
  virtual int get_event_descriptor() const { return -1; }
  // Called before a read that the event descriptor triggered. Unless `read` drains the descriptor, this method must.
  virtual void consume_events() {}
};

// Reads one source of facts and evaluates nothing. `Input` is the data that the probe needs from the settings and from
// other probes. A probe may keep data between reads, such as the previous sample of a counter.
template <typename ResultType, typename InputType = std::monostate>
class Probe : public ProbeScheduling {
 public:
  using Result = ResultType;
  using Input = InputType;
  using Publish = std::function<void(const Result&)>;

  // May block, and must not throw: a read error is part of the result. Calls `publish` for each result; without a call,
  // the previous result remains in effect.
  virtual void read(const Input& input, const Publish& publish) = 0;
};

// A probe whose state survives a restart of the agent, but not a reboot. `State` needs operator==, to_json and
// from_json.
template <typename ResultType, typename InputType, typename StateType>
class StatefulProbe : public Probe<ResultType, InputType> {
 public:
  using State = StateType;

  // After each published result, the runner saves the state if it has changed.
  const State& get_state() const { return state_; }
  // Called before the first read if a saved state exists. Override it to publish a result from `state`.
  // NOLINTNEXTLINE(portability-template-virtual-member-function): the body is valid for every `State`
  virtual void restore_state(State state, const Probe<ResultType, InputType>::Publish& /*publish*/) {
    state_ = std::move(state);
  }

 protected:
  State state_{};
};

}  // namespace slicewatch
