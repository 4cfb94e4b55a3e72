#include "model/workers.h"

#include <numeric>

#include "model/topology.h"

namespace slicewatch {
namespace {

// The default ports of JAX, PyTorch and Megascale.
constexpr int kJaxPort = 8482;
constexpr int kTorchPort = 29500;
constexpr int kMegascalePort = 8081;
// Leaves eight consecutive ports, one per worker, below the other ports that a TPU host uses.
constexpr int kFirstLibtpuPort = 8471;

// All slices of a reservation have the same shape.
struct JobLayout {
  explicit JobLayout(const Reservation& reservation)
      : shape(reservation.slices.front().shape),
        is_tpu(parse_accelerator_type(shape.pod_type).is_tpu()),
        workers_per_host(reservation.spec.requirements.get_workers_per_host(shape.chips_per_host)),
        chips_per_worker(shape.chips_per_host / workers_per_host),
        host_count(shape.host_count * static_cast<int>(reservation.slices.size())) {}

  bool splits_tpu_hosts() const { return is_tpu && workers_per_host > 1; }

  const SliceShape& shape;
  bool is_tpu;
  int workers_per_host;
  int chips_per_worker;
  int host_count;
};

// Sets the variables from which libtpu reads the chip grid of one process and the grid of processes.
void add_process_bounds(JobEnvironment& env, const JobLayout& layout) {
  if (!layout.shape.topology) return;
  const std::vector<int> chip_grid{layout.chips_per_worker < 4 ? 1 : 2, layout.chips_per_worker < 2 ? 1 : 2, 1};
  std::vector<int> process_grid = parse_topology(*layout.shape.topology).axes;
  process_grid.resize(chip_grid.size(), 1);
  std::ranges::transform(process_grid, chip_grid, process_grid.begin(), std::divides());
  if (Topology{chip_grid}.size() != layout.chips_per_worker ||
      Topology{process_grid}.size() != layout.shape.host_count * layout.workers_per_host)
    return;
  env["TPU_CHIPS_PER_PROCESS_BOUNDS"] = env["TPU_CHIPS_PER_HOST_BOUNDS"] = fmt::to_string(fmt::join(chip_grid, ","));
  env["TPU_PROCESS_BOUNDS"] = env["TPU_HOST_BOUNDS"] = fmt::to_string(fmt::join(process_grid, ","));
}

JobEnvironment build_worker_environment(const JobWorker& worker, const JobLayout& layout) {
  JobEnvironment env{{"RANK", std::to_string(worker.rank)},
                     {"LOCAL_RANK", std::to_string(worker.local_rank)},
                     {"NODE_RANK", std::to_string(worker.rank / layout.workers_per_host)},
                     {"JAX_PROCESS_ID", std::to_string(worker.rank)}};
  const std::string chips = fmt::to_string(fmt::join(worker.chips, ","));
  if (layout.is_tpu)
    env["TPU_WORKER_ID"] = std::to_string((worker.worker_id * layout.workers_per_host) + worker.local_rank);
  if (layout.splits_tpu_hosts()) {
    env["CLOUD_TPU_TASK_ID"] = env["TPU_WORKER_ID"];
    env["TPU_PROCESS_PORT"] = std::to_string(kFirstLibtpuPort + worker.local_rank);
    env["TPU_VISIBLE_CHIPS"] = chips;
  } else if (!layout.is_tpu && !chips.empty()) {
    // Not CUDA_VISIBLE_DEVICES, which would break the usual set_device(LOCAL_RANK).
    env["JAX_LOCAL_DEVICE_IDS"] = chips;
  }
  return env;
}

}  // namespace

JobEnvironment build_job_environment(const Reservation& reservation) {
  const JobLayout layout(reservation);
  const std::string& coordinator_address = reservation.slices.front().hosts.front().address;
  const std::string worker_count = std::to_string(layout.host_count * layout.workers_per_host);
  JobEnvironment env{{"JAX_COORDINATOR_ADDRESS", format_host_port(coordinator_address, kJaxPort)},
                     {"JAX_NUM_PROCESSES", worker_count},
                     {"MASTER_ADDR", coordinator_address},
                     {"MASTER_PORT", std::to_string(kTorchPort)},
                     {"WORLD_SIZE", worker_count},
                     {"LOCAL_WORLD_SIZE", std::to_string(layout.workers_per_host)},
                     {"NNODES", std::to_string(layout.host_count)}};
  if (layout.is_tpu) {
    env.insert({{"MEGASCALE_COORDINATOR_ADDRESS", coordinator_address},
                {"MEGASCALE_PORT", std::to_string(kMegascalePort)},
                {"MEGASCALE_NUM_SLICES", std::to_string(reservation.slices.size())}});
  }
  if (layout.splits_tpu_hosts()) add_process_bounds(env, layout);
  return env;
}

JobEnvironment build_slice_environment(const Reservation& reservation, std::size_t slice_index) {
  const JobLayout layout(reservation);
  if (!layout.is_tpu) return {};
  std::vector<std::string_view> host_addresses;
  std::vector<std::string> process_addresses;
  for (const HeldHost& host : reservation.slices.at(slice_index).hosts) {
    host_addresses.emplace_back(host.address);
    for (int local_rank = 0; layout.splits_tpu_hosts() && local_rank < layout.workers_per_host; ++local_rank)
      process_addresses.push_back(format_host_port(host.address, kFirstLibtpuPort + local_rank));
  }
  JobEnvironment env{{"MEGASCALE_SLICE_ID", std::to_string(slice_index)},
                     {"TPU_WORKER_HOSTNAMES", fmt::to_string(fmt::join(host_addresses, ","))}};
  if (!process_addresses.empty()) env["TPU_PROCESS_ADDRESSES"] = fmt::to_string(fmt::join(process_addresses, ","));
  return env;
}

void for_each_worker(const Reservation& reservation, const std::function<void(JobWorker)>& visit) {
  const JobLayout layout(reservation);
  for (int rank = 0; rank < layout.host_count * layout.workers_per_host; ++rank) {
    const int host_index = rank / layout.workers_per_host;
    JobWorker worker{rank, host_index / layout.shape.host_count, host_index % layout.shape.host_count,
                     rank % layout.workers_per_host};
    worker.host = &reservation.slices.at(worker.slice_index).hosts.at(worker.worker_id);
    worker.chips.resize(layout.chips_per_worker);
    std::ranges::iota(worker.chips, worker.local_rank * layout.chips_per_worker);
    worker.env = build_worker_environment(worker, layout);
    visit(std::move(worker));
  }
}

}  // namespace slicewatch
