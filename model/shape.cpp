#include "model/shape.h"

#include <numeric>
#include <ranges>

#include "model/limits.h"

namespace slicewatch {
namespace {

constexpr int kCubeSideLength = 4;
constexpr int kMaxAxisLength = 256;

int divide_rounding_up(int dividend, int divisor) { return (dividend - 1) / divisor + 1; }

std::vector<Topology> parse_topology_list(std::string_view list) {
  if (list.empty()) return {};
  return split(list, ' ') | std::views::transform(parse_topology) | std::ranges::to<std::vector>();
}

// Returns the blocks of 4x4x4 cubes with `chip_count` chips and ascending axes, the closest to cubic first.
std::vector<Topology> list_cube_blocks(int chip_count) {
  std::vector<Topology> blocks;
  for (int x = kCubeSideLength; x * x * x <= chip_count; x += kCubeSideLength) {
    for (int y = x; x * y * y <= chip_count; y += kCubeSideLength) {
      const int z = chip_count / (x * y);
      if (x * y * z == chip_count && z % kCubeSideLength == 0 && z <= kMaxAxisLength) blocks.push_back({{x, y, z}});
    }
  }
  std::ranges::sort(blocks, {}, [](const Topology& block) {
    return std::pair(std::ranges::fold_left(block.axes, 0, std::plus()), block.axes[0]);
  });
  return blocks;
}

std::string format_divisors(int number) {
  const auto is_divisor = [number](int candidate) { return number % candidate == 0; };
  auto divisors = std::views::iota(1, std::min(number, kMaxChipsPerHost) + 1) | std::views::filter(is_divisor);
  return fmt::to_string(fmt::join(divisors, ", "));
}

bool is_offered_topology(const Generation& generation, Topology topology) {
  if (generation.allows_any_axis_order && std::ranges::min(topology.axes) >= kCubeSideLength)
    std::ranges::sort(topology.axes);
  return std::ranges::contains(list_topologies(generation, topology.size()), topology) ||
         std::ranges::contains(parse_topology_list(generation.extra_topologies), topology);
}

int count_chips_per_host(const Generation& generation, const ShapeRequest& request, int chip_count) {
  if (!request.chips_per_host) return get_default_chips_per_host(generation, chip_count);
  const int chips_per_host = std::min(*request.chips_per_host, chip_count);
  if (chip_count % chips_per_host != 0) {
    throw InputError("{} chips cannot be divided into hosts of {} chips: chips per host can be {}", chip_count,
                     chips_per_host, format_divisors(chip_count));
  }
  return chips_per_host;
}

int count_workers(const ShapeRequest& request, const Shape& shape) {
  if (!request.chips_per_worker) return shape.host_count;
  const int max_chips_per_worker = std::gcd(shape.chip_count, shape.chips_per_host);
  if (max_chips_per_worker % *request.chips_per_worker != 0) {
    throw InputError("hosts of {} cannot be divided into workers of {} chips: chips per worker can be {}",
                     format_count(shape.chips_per_host, "chip"), *request.chips_per_worker,
                     format_divisors(max_chips_per_worker));
  }
  return shape.chip_count / *request.chips_per_worker;
}

}  // namespace

std::vector<Topology> list_topologies(const Generation& generation, int chip_count) {
  auto topologies = parse_topology_list(generation.topologies);
  std::erase_if(topologies, [&](const Topology& topology) { return topology.size() != chip_count; });
  return topologies.empty() && chip_count <= generation.max_cube_block_chips ? list_cube_blocks(chip_count)
                                                                             : topologies;
}

Topology to_native_topology(const Generation& generation, Topology topology) {
  const bool is_2d = !generation.topologies.empty() && generation.max_cube_block_chips == 0;
  if (is_2d && topology.axes.size() == 3 && topology.axes.back() == 1) topology.axes.pop_back();
  return topology;
}

int count_pod_type_chips(const Generation& generation, int pod_type_size) {
  if (generation.units_per_chip == 0) throw_unknown_type(generation.name);
  if (pod_type_size % generation.units_per_chip != 0) {
    throw InputError(
        "{0}-{1} is not a whole number of chips: {0} pod types count {2} cores per chip, as in {3}", generation.name,
        pod_type_size, generation.units_per_chip,
        make_pod_type(generation, divide_rounding_up(pod_type_size, generation.units_per_chip)).to_string());
  }
  return pod_type_size / generation.units_per_chip;
}

AcceleratorType make_pod_type(const Generation& generation, int chip_count) {
  if (generation.units_per_chip == 0) throw_unknown_type(generation.name);
  return {.family = std::string(generation.name), .size = chip_count * generation.units_per_chip};
}

int count_chips(const Generation& generation, const AcceleratorType& type, const std::optional<Topology>& topology) {
  if (!type.size) {
    if (topology) return topology->size();
    throw InputError("{} has no size: use a pod type like {}, or specify a topology", generation.name,
                     make_pod_type(generation, 8).to_string());
  }
  const int chip_count = count_pod_type_chips(generation, *type.size);
  if (topology && topology->size() != chip_count) {
    const auto candidates = list_topologies(generation, chip_count);
    throw InputError(
        "{} has {} but {} has {}: that topology is {}{}", type.to_string(), format_count(chip_count, "chip"),
        topology->to_string(), topology->size(), make_pod_type(generation, topology->size()).to_string(),
        candidates.empty() ? "" : fmt::format(", and {} is {}", type.to_string(), candidates.front().to_string()));
  }
  return chip_count;
}

int get_default_chips_per_host(const Generation& generation, int chip_count) {
  if (generation.chips_per_host == 0)
    throw InputError("the chips per host of {} are not published: specify them explicitly", generation.name);
  const bool is_single_host = chip_count <= generation.chips_per_host ||
                              (generation.kind == ChipKind::kTpu && chip_count <= generation.max_single_host_chips);
  return is_single_host ? chip_count : generation.chips_per_host;
}

Shape resolve_shape(const ShapeRequest& request) {
  const Generation* generation = request.type.get_generation();
  if (generation == nullptr) throw_unknown_type(request.type.to_string());

  Shape shape{.chip_count = count_chips(*generation, request.type, request.topology)};
  shape.pod_type = make_pod_type(*generation, shape.chip_count);
  if (request.topology) {
    shape.topology = to_native_topology(*generation, *request.topology);
  } else if (const auto candidates = list_topologies(*generation, shape.chip_count); !candidates.empty()) {
    shape.topology = candidates.front();
  }
  shape.has_known_topology = shape.topology && is_offered_topology(*generation, *shape.topology);
  shape.chips_per_host = count_chips_per_host(*generation, request, shape.chip_count);
  shape.host_count = divide_rounding_up(shape.chip_count, shape.chips_per_host);
  if (shape.host_count > kMaxHostsPerSlice) {
    throw InputError("{} would have {} hosts, and a slice has at most {}", shape.pod_type.to_string(), shape.host_count,
                     kMaxHostsPerSlice);
  }
  shape.workers_per_slice = count_workers(request, shape);
  if (request.worker_count)
    shape.required_slice_count = divide_rounding_up(*request.worker_count, shape.workers_per_slice);
  return shape;
}

}  // namespace slicewatch
