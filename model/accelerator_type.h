#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/generations.h"

namespace slicewatch {

// A generation ("v5p") or a pod type ("v5p-64"), in canonical spelling.
struct AcceleratorType {
  std::string family;
  std::optional<int> size;

  std::string to_string() const;
  // Returns null if `family` is not in the generation table.
  const Generation* get_generation() const { return find_generation(family); }
  // A family that is not in the generation table is recognized by the form of its name.
  bool is_tpu() const;
  // Returns true if `pod_type`, in canonical spelling, equals this pod type or belongs to this generation.
  bool matches_pod_type(std::string_view pod_type) const;

  bool operator==(const AcceleratorType&) const = default;
};

// Accepts Google's, GKE's and Ray's spellings in any letter case, and families that are not in the generation table.
// Throws InputError.
AcceleratorType parse_accelerator_type(std::string_view text);

}  // namespace slicewatch
