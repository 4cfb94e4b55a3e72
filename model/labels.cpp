#include "model/labels.h"

#include <algorithm>
#include <array>

#include "util/error.h"
#include "util/text.h"

namespace slicewatch {
namespace {

constexpr std::array<std::string_view, 7> kWellKnownKeys{kAcceleratorTypeLabel, kPodTypeLabel,   kTopologyLabel,
                                                         kWorkerIdLabel,        kSliceNameLabel, kSubclusterLabel,
                                                         kSimulatedLabel};
// If an entry starts with this byte, its second byte is an index into kWellKnownKeys.
constexpr unsigned char kWellKnownKeyMarker = 0xff;

constexpr std::size_t kMaxSegmentBytes = 63;
constexpr std::string_view kSegmentPunctuation = "-_.";
constexpr std::string_view kSegmentSyntax =
    "up to 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit";

bool is_valid_segment(std::string_view text) {
  return has_only_alnum_and(text, kSegmentPunctuation) && text.size() <= kMaxSegmentBytes && is_alnum(text.front()) &&
         is_alnum(text.back());
}

bool is_dns_name(std::string_view text) {
  return text.size() <= kMaxNameBytes && has_only_alnum_and(text, "-.") && std::ranges::none_of(text, is_upper) &&
         std::ranges::all_of(split(text, '.'), is_valid_segment);
}

}  // namespace

Labels::value_type Labels::Iterator::operator*() const {
  const auto get_byte = [this](int index) -> std::size_t { return static_cast<unsigned char>(position_[index]); };
  if (get_byte(0) == kWellKnownKeyMarker) return {kWellKnownKeys.at(get_byte(1)), {position_ + 3, get_byte(2)}};
  const std::size_t key_size = (get_byte(0) * 256) + get_byte(1);
  return {{position_ + 3, key_size}, {position_ + 3 + key_size, get_byte(2)}};
}

Labels::Iterator& Labels::Iterator::operator++() {
  const std::string_view value = (**this).second;
  position_ = value.data() + value.size();
  return *this;
}

Labels::Labels(std::initializer_list<value_type> labels) {
  for (const auto& [key, value] : labels) set(key, value);
}

void Labels::set(std::string_view key, std::string_view value) {
  if (key.size() > 1024 || value.size() > 255) throw std::logic_error("label key or value is too long to pack");
  const auto* well_known_key = std::ranges::find(kWellKnownKeys, key);
  const bool is_well_known = well_known_key != kWellKnownKeys.end();
  std::string entry{static_cast<char>(is_well_known ? kWellKnownKeyMarker : key.size() / 256),
                    static_cast<char>(is_well_known ? well_known_key - kWellKnownKeys.begin() : key.size() % 256),
                    static_cast<char>(value.size())};
  entry.append(is_well_known ? "" : key).append(value);

  if (packed_.empty() || (*Iterator(packed_.data() + last_entry_offset_)).first < key) {
    last_entry_offset_ = static_cast<std::uint32_t>(packed_.size());
    if (key == kSubclusterLabel) subcluster_offset_ = last_entry_offset_;
    packed_ += entry;
    return;
  }
  const Iterator successor = std::ranges::find_if(*this, [&](const value_type& label) { return label.first >= key; });
  const std::size_t start = successor.position_ - packed_.data();
  const std::size_t replaced_size =
      (*successor).first == key ? (++Iterator(successor)).position_ - successor.position_ : 0;
  for (std::uint32_t* offset : {&last_entry_offset_, &subcluster_offset_}) {
    if (*offset != kAbsent && start + replaced_size <= *offset)
      *offset += static_cast<std::uint32_t>(entry.size() - replaced_size);
  }
  if (key == kSubclusterLabel) subcluster_offset_ = static_cast<std::uint32_t>(start);
  packed_.replace(start, replaced_size, entry);
}

void Labels::erase(std::string_view key) {
  Labels remaining;
  for (const auto& [entry_key, value] : *this) {
    if (entry_key != key) remaining.set(entry_key, value);
  }
  *this = std::move(remaining);
}

std::optional<std::string_view> Labels::find(std::string_view key) const {
  for (const auto& [entry_key, value] : *this) {
    if (entry_key == key) return value;
  }
  return std::nullopt;
}

std::string parse_label_key(std::string_view key) {
  const auto prefix_end = key.rfind('/');
  if (!is_valid_segment(get_last_segment(key, '/')) ||
      (prefix_end != std::string_view::npos && !is_dns_name(key.substr(0, prefix_end)))) {
    throw InputError("{} is not a label key: after an optional lower-case DNS name and '/', use {}", quote_text(key),
                     kSegmentSyntax);
  }
  return std::string(key);
}

std::string parse_label_value(std::string_view value) {
  if (!value.empty() && !is_valid_segment(value))
    throw InputError("{} is not a label value: use {}", quote_text(value), kSegmentSyntax);
  return std::string(value);
}

Labels parse_labels(std::string_view text) {
  Labels labels;
  for (const auto pair : split(text, ',')) {
    if (pair.empty()) continue;
    const auto parts = split(pair, '=');
    if (parts.size() != 2) throw InputError("{} is not a label: use key=value", quote_text(pair));
    if (labels.contains(parts[0])) throw InputError("the label {} is specified twice", quote_text(parts[0]));
    labels.set(parse_label_key(parts[0]), parse_label_value(parts[1]));
  }
  return labels;
}

std::string to_label_value(std::string_view text) {
  std::string value(text);
  std::ranges::replace_if(value, [](char c) { return !is_alnum(c) && !kSegmentPunctuation.contains(c); }, '-');
  return std::string(trim(trim(value, kSegmentPunctuation).substr(0, kMaxSegmentBytes), kSegmentPunctuation));
}

}  // namespace slicewatch
