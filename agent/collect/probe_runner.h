#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "agent/collect/fact_store.h"
#include "agent/collect/state_file.h"
#include "os/clock.h"
#include "probes/probe.h"
#include "protocol/json_builder.h"
#include "util/histogram.h"

namespace slicewatch {

enum class ProbeMode : std::uint8_t {
  kAgent,  // reads and writes the state files
  kOnce,   // for CLI commands: writes no state file
};

// Receives the thread's name and the duration after each run.
using ProbeRunObserver = std::function<void(const std::string&, Seconds)>;

enum class StallDetection : std::uint8_t {
  kEveryRun,     // each run has a deadline, and its results take effect together
  kFirstResult,  // only the first result has a deadline; the probe applies its own timeouts
  kNone,         // for long polls: no deadline and no metrics, and the first assessment does not wait for a result
};

struct ProbeThreadOptions {
  std::string name;  // the `probe` label of the metrics, and the name in a probe_stalled problem
  StallDetection stall_detection = StallDetection::kEveryRun;
  Millis stall_timeout = std::chrono::seconds(8);  // `slicewatch probe` must return within 10 s
  // After this delay, a changed result takes effect before its run ends, so a hung probe delays no other result.
  Millis commit_timeout{500};
};

struct ProbeTask;

struct ProbeOptions {
  Millis period;
  // The probe also runs whenever the result of `trigger` changes.
  ProbeTask* trigger = nullptr;
  // If set, the probe is disabled until this returns true after a change of the trigger's result.
  bool (*enable_if)(const Facts&) = nullptr;
  // The name of a StatefulProbe's state file. ProbeMode::kOnce loads it only if `is_history`: a cache may be outdated.
  std::string state_name;
  bool is_history = false;
};

// The types below are ProbeRunner's internal state. Callers use them only as handles.
struct ProbeThread;

struct ProbeTask {
  ProbeThread& thread;
  ProbeOptions options;
  std::unique_ptr<ProbeScheduling> probe;
  std::function<void()> restore_state;  // empty for a stateless probe, and after the first run
  std::function<void()> save_state;
  std::function<void()> read;
  std::vector<ProbeTask*> dependents;
  std::atomic<bool> is_enabled = options.enable_if == nullptr;
  std::atomic<bool> is_triggered = false;
  Time due_time = Time::min();
};

struct ProbeThread {
  ProbeThreadOptions options;
  FileDescriptor wake_descriptor;  // an eventfd
  std::list<ProbeTask> tasks;
  std::atomic<bool> is_started = false;
};

// Runs probes and stores their results in a FactStore. The probes of one thread run in registration order, so a hung
// probe stalls only the probes of its thread. A thread starts when one of its probes is enabled, and runs until the
// process exits, because a thread that is blocked in a driver cannot be stopped. Create it with std::make_shared.
class ProbeRunner : public std::enable_shared_from_this<ProbeRunner> {
 public:
  ProbeRunner(std::shared_ptr<FactStore> fact_store, Path state_dir, ProbeMode mode, ProbeRunObserver observe_run)
      : fact_store_(std::move(fact_store)),
        state_dir_(std::move(state_dir)),
        mode_(mode),
        observe_run_(std::move(observe_run)) {}

  ProbeThread& add_thread(ProbeThreadOptions options);

  // Registers `probe`, whose results are stored in `field`. `select_input` computes the probe's input before each read.
  // Like `options.enable_if`, it runs with the store locked, so it must not block.
  template <typename ProbeType>
  ProbeTask& add_probe(ProbeThread& thread, std::unique_ptr<ProbeType> probe, ProbeType::Result Facts::* field,
                       ProbeOptions options, ProbeType::Input (*select_input)(const Facts&) = nullptr) {
    ProbeType& typed_probe = *probe;
    ProbeTask& task = thread.tasks.emplace_back(thread, std::move(options), std::move(probe));
    if (task.options.trigger) task.options.trigger->dependents.push_back(&task);
    const typename ProbeType::Publish publish = [this, &task, field](const ProbeType::Result& result) {
      const Time commit_deadline = get_monotonic_time() + task.thread.options.commit_timeout;
      process_result(task, fact_store_->stage_result(task.thread.options.name, field, result, commit_deadline));
    };
    task.read = [this, &typed_probe, select_input, publish] {
      typed_probe.read(select_input ? fact_store_->read_facts(select_input) : typename ProbeType::Input{}, publish);
    };
    if constexpr (requires { typename ProbeType::State; }) attach_state_file(task, typed_probe, publish);
    return task;
  }

  // Call once, after all probes are registered.
  void start_threads();

 private:
  template <typename ProbeType>
  void attach_state_file(ProbeTask& task, ProbeType& probe, const ProbeType::Publish& publish) const {
    const bool is_agent = mode_ == ProbeMode::kAgent;
    const auto file = std::make_shared<StateFile>(is_agent || task.options.is_history ? state_dir_ : Path(),
                                                  task.options.state_name, StateFile::Lifetime::kCurrentBoot, is_agent);
    const auto saved_state = std::make_shared<typename ProbeType::State>();
    task.restore_state = [&probe, file, saved_state, publish] {
      file->load_value([&](const Json& json) {
        *saved_state = json.get<typename ProbeType::State>();
        probe.restore_state(*saved_state, publish);
      });
    };
    task.save_state = [&probe, file, saved_state] {
      if (probe.get_state() == *saved_state) return;
      *saved_state = probe.get_state();
      file->save_value(*saved_state);
    };
  }

  // Returns false if `thread` was already started.
  bool mark_started(ProbeThread& thread);
  void spawn_thread(ProbeThread& thread);
  void run_due_tasks(ProbeThread& thread);
  void process_result(ProbeTask& task, bool has_changed);
  void trigger_task(ProbeTask& task, const ProbeThread& calling_thread);

  std::shared_ptr<FactStore> fact_store_;
  Path state_dir_;
  ProbeMode mode_;
  ProbeRunObserver observe_run_;  // may be empty
  std::list<ProbeThread> threads_;
};

}  // namespace slicewatch
