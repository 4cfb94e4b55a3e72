#include "model/accelerator_type.h"

#include "model/limits.h"

namespace slicewatch {
namespace {

constexpr std::size_t kMaxTypeBytes = 48;

// Also tries `name` without the prefixes and suffixes that Ray and GKE add: "tpu-v5-lite-podslice" is "v5lite".
const Generation* find_generation_ignoring_affixes(std::string name) {
  if (const auto* exact_match = find_generation(name)) return exact_match;
  std::erase(name, '-');
  std::string_view base_name = name;
  for (const std::string_view suffix : {"podslice", "slice", "device"}) {
    if (base_name.ends_with(suffix)) base_name.remove_suffix(suffix.size());
  }
  for (const std::string_view prefix : {"", "tpu", "nvidia"}) {
    if (!base_name.starts_with(prefix)) continue;
    if (const auto* found = find_generation(base_name.substr(prefix.size()))) return found;
  }
  return nullptr;
}

}  // namespace

std::string AcceleratorType::to_string() const { return size ? fmt::format("{}-{}", family, *size) : family; }

bool AcceleratorType::is_tpu() const {
  if (const auto* table_entry = get_generation()) return table_entry->kind == ChipKind::kTpu;
  if (family == slicewatch::to_string(ChipKind::kTpu)) return true;
  // Matches "v9e" and "tpu10", but not "v100s".
  return std::ranges::any_of(make_string_array("v", "tpu"), [&](std::string_view prefix) {
    const std::size_t digit_count =
        std::min(family.find_first_not_of("0123456789", prefix.size()), family.size()) - prefix.size();
    return family.starts_with(prefix) && digit_count >= 1 && digit_count <= 2 && std::ranges::all_of(family, is_alnum);
  });
}

bool AcceleratorType::matches_pod_type(std::string_view pod_type) const {
  if (!pod_type.starts_with(family)) return false;
  const std::string_view suffix = pod_type.substr(family.size());
  if (suffix.empty()) return !size;
  return suffix.front() == '-' && (size ? suffix.substr(1) == std::to_string(*size) : is_number(suffix.substr(1)));
}

AcceleratorType parse_accelerator_type(std::string_view text) {
  std::string name = to_lower(trim(text));
  std::ranges::replace(name, '_', '-');
  const bool is_well_formed = has_only_alnum_and(name, "-") && name.size() <= kMaxTypeBytes && !name.starts_with('-') &&
                              !name.ends_with('-') && !name.contains("--");
  if (!is_well_formed) throw_unknown_type(text);

  AcceleratorType type;
  const auto dash_index = name.rfind('-');
  if (dash_index != std::string::npos && is_number(name.substr(dash_index + 1))) {
    type.size = with_error_context(quote_text(text),
                                   [&] { return parse_int(name.substr(dash_index + 1), 1, 2 * kMaxChipsPerSlice); });
    name.resize(dash_index);
  }
  const auto* generation = find_generation_ignoring_affixes(name);
  type.family = generation != nullptr ? std::string(generation->name) : name;
  return type;
}

}  // namespace slicewatch
