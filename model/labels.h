#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace slicewatch {

// Keys and values follow Kubernetes' label syntax, so any scheduler accepts them unchanged.
inline constexpr const char* kAcceleratorTypeLabel = "slicewatch/accelerator-type";
inline constexpr const char* kPodTypeLabel = "slicewatch/pod-type";
inline constexpr const char* kTopologyLabel = "slicewatch/topology";
inline constexpr const char* kWorkerIdLabel = "slicewatch/worker-id";
inline constexpr const char* kSliceNameLabel = "slicewatch/slice-name";
inline constexpr const char* kSubclusterLabel = "slicewatch/subcluster";
inline constexpr const char* kCountLabelPrefix = "slicewatch/count-";
inline constexpr const char* kSimulatedLabel = "slicewatch/simulated";

// Key-value pairs, sorted by key and packed into one buffer. A std::map would use a quarter of the registry's memory,
// and its pointer chasing would dominate scans of many hosts.
class Labels {
 public:
  using value_type = std::pair<std::string_view, std::string_view>;  // NOLINT(readability-identifier-naming)

  class Iterator {
   public:
    // NOLINTBEGIN(readability-identifier-naming)
    using value_type = Labels::value_type;
    using difference_type = std::ptrdiff_t;
    using iterator_category = std::input_iterator_tag;
    // NOLINTEND(readability-identifier-naming)

    Iterator() = default;
    explicit Iterator(const char* position) : position_(position) {}
    value_type operator*() const;
    Iterator& operator++();
    Iterator operator++(int) { return std::exchange(*this, ++Iterator(*this)); }
    bool operator==(const Iterator&) const = default;

   private:
    friend class Labels;
    const char* position_ = nullptr;
  };
  using const_iterator = Iterator;  // NOLINT(readability-identifier-naming)

  Labels() = default;
  Labels(std::initializer_list<value_type> labels);

  // `key` and `value` must be validated, which bounds their lengths. Inserting in ascending key order is fastest.
  void set(std::string_view key, std::string_view value);
  void erase(std::string_view key);
  std::optional<std::string_view> find(std::string_view key) const;
  // Returns "" if the subcluster label is absent. The label is read often, so its offset is cached.
  std::string_view get_subcluster() const {
    return subcluster_offset_ == kAbsent ? "" : (*Iterator(packed_.data() + subcluster_offset_)).second;
  }
  bool contains(std::string_view key) const { return find(key).has_value(); }
  std::size_t size() const { return std::distance(begin(), end()); }
  Iterator begin() const { return Iterator(packed_.data()); }
  Iterator end() const { return Iterator(packed_.data() + packed_.size()); }
  void shrink_to_fit() { packed_.shrink_to_fit(); }
  bool operator==(const Labels&) const = default;

 private:
  static constexpr std::uint32_t kAbsent = UINT32_MAX;

  // Per entry: the key length (2 bytes), the value length (1 byte), the key and the value. For a well-known key, the
  // first 2 bytes are a marker and an index, and the key is omitted.
  std::string packed_;
  std::uint32_t last_entry_offset_ = 0;
  std::uint32_t subcluster_offset_ = kAbsent;
};

// Return the argument if it is valid, and otherwise throw an InputError that states the syntax.
std::string parse_label_key(std::string_view key);
std::string parse_label_value(std::string_view value);

// Parses "a=b,c=d". Throws InputError.
Labels parse_labels(std::string_view text);

// Converts `text` to a valid label value by replacing invalid characters and truncating.
std::string to_label_value(std::string_view text);

// Returns "" if `key` is absent.
inline std::string_view get_label_value(const Labels& labels, std::string_view key) {
  return labels.find(key).value_or("");
}

}  // namespace slicewatch
