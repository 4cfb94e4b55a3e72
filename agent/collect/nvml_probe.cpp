#include "agent/collect/nvml_probe.h"

#include <fcntl.h>
#include <sys/file.h>

#include <thread>

#include <algorithm>

#include "agent/collect/nvml_child.h"
#include "agent/report/chips.h"
#include "os/clock.h"

namespace slicewatch {
namespace {

using namespace std::chrono_literals;

constexpr Millis kMinChildTimeout = 7s;
constexpr Millis kMaxChildTimeout = 60s;
constexpr Millis kPartialResultLifetime = 6s;
constexpr Millis kSavedResultLifetime = 30s;
constexpr Millis kMaxMetadataWait = 2s;
constexpr const char* kDefaultLibrary = "libnvidia-ml.so.1";
// Used only if the metadata identifies a GKE node. On other hosts, the path could be in a user's home directory.
constexpr const char* kGkeLibrary = "/home/kubernetes/bin/nvidia/lib64/libnvidia-ml.so.1";

}  // namespace

NvmlInput select_nvml_input(const Facts& facts) {
  NvmlInput input{.configured_library = facts.settings.nvml_library,
                  .is_metadata_pending = facts.metadata.has_never_responded(),
                  .is_gke_node = facts.metadata.values.contains("instance/attributes/kube-labels")};
  for (const DetectedChip& gpu : detect_chips(facts.devices)) {
    // A query for a disconnected GPU can hang.
    if (gpu.is_nvidia() && gpu.chip.health != Health::kFailed) input.addresses.push_back(gpu.chip.id);
  }
  return input;
}

void NvmlProbe::restore_state(NvmlState state, const Publish& publish) {
  state_ = std::move(state);
  const bool is_recent = get_monotonic_time() - state_.update_time <= kSavedResultLifetime + state_.typical_duration;
  // Expired readings cannot make a GPU healthy, but publishing them lets heartbeats resume immediately.
  publish(is_recent ? state_.facts : merge_facts({}, state_.facts.is_stalled));
}

void NvmlProbe::read(const NvmlInput& input, const Publish& publish) {
  const Time now = get_monotonic_time();
  if (!first_read_time_) first_read_time_ = now;
  std::error_code ignored_error;
  const bool has_gke_library = input.configured_library.empty() && std::filesystem::exists(kGkeLibrary, ignored_error);
  is_waiting_for_metadata_ = has_gke_library && input.is_metadata_pending && now < *first_read_time_ + kMaxMetadataWait;
  if (is_waiting_for_metadata_) return;

  std::string library = input.configured_library;
  if (library.empty()) library = has_gke_library && input.is_gke_node ? kGkeLibrary : kDefaultLibrary;
  try {
    input.addresses.empty() ? publish(merge_facts({}, false)) : run_child(library, input.addresses, publish);
  } catch (const std::system_error& error) {
    publish(merge_facts({.error = error.what()}, false));
  }
}

void NvmlProbe::run_child(const std::string& library, const std::vector<std::string>& addresses,
                          const Publish& publish) {
  const Time start_time = get_monotonic_time();
  // The timeout adapts because, without persistence mode, a normal run takes seconds per GPU.
  const Time stall_time = start_time + std::clamp(2 * state_.typical_duration, kMinChildTimeout, kMaxChildTimeout);
  const FileDescriptor lock = acquire_lock(stall_time, publish);
  NvmlChild child(library, addresses, lock);
  if (!child.wait_for_exit(stall_time)) {
    publish(merge_facts(child.get_facts(), true));
    // The partial results expire, because no other child can start to refresh them.
    if (!child.wait_for_exit(get_monotonic_time() + kPartialResultLifetime)) publish(merge_facts({}, true));
    if (!child.wait_for_exit(stall_time + kMaxChildTimeout)) return;
  }
  // The minimum of the last two durations, so that one hang does not increase the next timeout.
  const Millis duration = get_monotonic_time() - start_time;
  state_.typical_duration = std::min(duration, std::exchange(previous_duration_, duration));
  publish(merge_facts(child.get_facts(), false));
}

// The child inherits the lock, so a restarted agent or `slicewatch probe` starts no child while another is hung.
FileDescriptor NvmlProbe::acquire_lock(Time stall_time, const Publish& publish) {
  FileDescriptor lock(open(lock_path_.c_str(), O_RDONLY | O_CLOEXEC | (creates_lock_file_ ? O_CREAT : 0), 0600));
  while (lock && flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (get_monotonic_time() > stall_time && !state_.facts.is_stalled) publish(merge_facts({}, true));
    std::this_thread::sleep_for(200ms);
  }
  return lock;
}

const NvmlFacts& NvmlProbe::merge_facts(NvmlFacts new_facts, bool is_stalled) {
  for (auto& [address, reading] : state_.facts.gpus) reading.is_current = false;
  new_facts.gpus.merge(state_.facts.gpus);
  new_facts.is_stalled = is_stalled;
  state_.update_time = get_monotonic_time();
  return state_.facts = std::move(new_facts);
}

}  // namespace slicewatch
