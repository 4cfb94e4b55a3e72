#include "model/resources.h"

#include <charconv>
#include <cmath>
#include <set>

#include "model/limits.h"

namespace slicewatch {
namespace {

// Accepts Kubernetes and conventional units: 16Gi and 16GiB are binary, 16G and 16GB are decimal.
double parse_byte_unit(std::string_view unit) {
  const std::string name = to_lower(unit);
  if (name == "b") return 1;
  const auto prefix_index = name.empty() ? std::string_view::npos : std::string_view("kmgt").find(name.front());
  if (prefix_index == std::string_view::npos ||
      !std::ranges::contains(make_string_array("", "b", "i", "ib"), name.substr(1)))
    throw InputError("memory needs a unit, as in 512MiB or 16GB");
  return std::pow(name.contains('i') ? 1024 : 1000, prefix_index + 1);
}

}  // namespace

Resources Resources::parse(std::string_view text) {
  Resources resources;
  std::set<std::string_view> seen_names;
  for (const auto item : split(text, ',')) {
    const auto parts = split(item, '=');
    if (parts.size() != 2) throw InputError("{} is not an amount: use gpus=1,cpus=4,memory=16GiB", quote_text(item));
    if (!seen_names.insert(parts[0]).second) throw InputError("{} is specified twice", quote_text(parts[0]));
    resources.set(parts[0], parts[1]);
  }
  return resources;
}

void Resources::set(std::string_view name, std::string_view amount) {
  const bool has_unit = name == "memory";
  const Resource resource = has_unit ? Resource::kMemory : parse_enum<Resource>(name);
  double number = 0;
  const auto [end, error] = std::from_chars(amount.begin(), amount.end(), number, std::chars_format::fixed);
  const std::string_view unit = trim({end, amount.end()});
  if (error != std::errc() || (!has_unit && !unit.empty())) throw InputError("{} is not a number", quote_text(amount));
  set(resource, has_unit ? std::floor(number * parse_byte_unit(unit)) : number);
}

void Resources::set(Resource resource, double amount) {
  const bool is_cpus = resource == Resource::kCpus;
  std::int64_t max_amount = is_cpus ? kMaxCpus : kMaxChipsPerHost;
  if (resource == Resource::kMemory) max_amount = kMaxMemoryBytes;
  const double scaled_amount = is_cpus ? amount * kMilliCpus : amount;
  if (std::isnan(amount) || amount < 0 || amount > static_cast<double>(max_amount) ||
      std::abs(scaled_amount - std::round(scaled_amount)) > 1e-6) {
    throw InputError("{} must be from 0 to {}, in steps of {}", slicewatch::to_string(resource), max_amount,
                     is_cpus ? "0.001" : "1");
  }
  (*this)[resource] = std::llround(scaled_amount);
}

Resources Resources::from_report(const Report& host) {
  Resources resources;
  resources[Resource::kCpus] = host.cpu_count * kMilliCpus;
  resources[Resource::kMemory] = host.memory_bytes;
  for (const Chip& chip : host.chips) resources[get_chip_resource(chip.kind)] += chip.health == Health::kOk ? 1 : 0;
  return resources;
}

Resources& Resources::operator+=(const Resources& other) {
  for (const Resource resource : kResources) (*this)[resource] += other[resource];
  return *this;
}

Resources& Resources::operator-=(const Resources& other) {
  for (const Resource resource : kResources) (*this)[resource] -= other[resource];
  return *this;
}

bool Resources::can_satisfy(const Resources& required) const {
  return std::ranges::all_of(kResources, [&](Resource resource) { return (*this)[resource] >= required[resource]; });
}

Resources Resources::exclude_chips() const {
  Resources result;
  for (const Resource resource : {Resource::kCpus, Resource::kMemory}) result[resource] = (*this)[resource];
  return result;
}

Resources Resources::divide_evenly(std::int64_t share_count) const {
  Resources result;
  for (const Resource resource : kResources) result[resource] = (*this)[resource] / share_count;
  result[Resource::kCpus] -= result[Resource::kCpus] % kMilliCpus;
  return result;
}

std::string Resources::to_string() const {
  std::vector<std::string> parts;
  for (const Resource resource : kResources) {
    const auto amount = static_cast<double>((*this)[resource]);
    if (amount == 0) continue;
    const double scale = resource == Resource::kCpus ? kMilliCpus : 1;
    parts.push_back(resource == Resource::kMemory
                        ? fmt::format("memory={:.6g}GiB", amount / kGibibyte)
                        : fmt::format("{}={}", slicewatch::to_string(resource), amount / scale));
  }
  return fmt::to_string(fmt::join(parts, ","));
}

}  // namespace slicewatch
