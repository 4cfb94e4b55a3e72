// Builds the message that explains why the inventory cannot meet a SliceRequirements.

#include "registry/scheduler/slice_inventory.h"

namespace slicewatch {
namespace {

std::string describe_subcluster(const std::optional<std::string>& subcluster) {
  if (!subcluster) return "whose hosts are in different subclusters";
  return subcluster->empty() ? "in no subcluster" : "in the subcluster " + *subcluster;
}

}  // namespace

// Counts the slices that cannot be granted, by reason.
class SliceInventory::ShortageExplanation {
 public:
  ShortageExplanation(const SliceInventory& inventory, const SliceRequirements& requirements,
                      const BlockerLookup& find_blocker)
      : slices_(inventory.slices_),
        requirements_(requirements),
        find_blocker_(find_blocker),
        selection_(inventory, requirements) {}

  void add_slices(const BucketKey& key, Availability availability, const SparseBitset& slices) {
    if (slices.empty()) return;
    if (const auto reason = find_exclusion_reason(key)) {
      excluded_counts_[*reason] += slices.size();
      return;
    }
    const SparseBitset matching = select_matching_slices(key, slices);
    if (matching.size() < slices.size())
      excluded_counts_["not matching the selector"] += slices.size() - matching.size();
    SliceSample& sample = samples_.at(std::to_underlying(availability));
    const std::size_t previous_count = sample.count;
    const bool may_be_blocked = find_blocker_ && availability == Availability::kReady;
    for (const DenseId dense_id : matching) {
      if (!may_be_blocked && sample.count >= SliceSample::kMaxExamples) break;
      const SharedVerdict& slice = slices_.get_verdict(dense_id);
      if (const std::string_view blocker = may_be_blocked ? find_blocker_(*slice) : ""; !blocker.empty()) {
        ++excluded_counts_[fmt::format("blocked by {}, which is ahead in the queue", blocker)];
      } else if (sample.count++ < SliceSample::kMaxExamples) {
        sample.examples.push_back(slice);
      }
    }
    if (!may_be_blocked) sample.count = previous_count + matching.size();
    if (availability == Availability::kReady && sample.count > previous_count) ready_keys_.insert(key);
  }

  std::vector<std::string> format_parts() const {
    const std::size_t ready_count = samples_.front().count;
    std::vector<std::string> parts{fmt::format("{} ready", ready_count)};
    if (ready_keys_.size() > 1) parts.back() += fmt::format(" but in {} shapes or zones", ready_keys_.size());
    if (ready_keys_.size() < 2 && std::cmp_greater_equal(ready_count, requirements_.slice_count))
      parts.back() += " but not matching the name or worker selectors of every requested slice";
    for (const SliceSample& sample : std::span(samples_).subspan(1)) {
      if (sample.count > 0) parts.push_back(sample.describe_slices());
    }
    for (const auto& [reason, count] : excluded_counts_) parts.push_back(fmt::format("{} {}", count, reason));
    if (ready_count == 0 && parts.size() == 1) parts.front() = "the fleet has none";
    return parts;
  }

 private:
  // The number of slices with one availability, and the first kMaxExamples of them.
  struct SliceSample {
    static constexpr std::size_t kMaxExamples = 3;

    std::size_t count = 0;
    SliceList examples;

    std::string describe_slices() const {
      const Verdict& first = *examples.front();
      const Availability availability = get_availability(first);
      if (availability == Availability::kReserved) {
        std::set<std::string> holders;
        for (const SharedVerdict& slice : examples) holders.merge(slice->get_holders());
        return fmt::format("{} held by {}{}", count, fmt::join(holders, " and "),
                           count > examples.size() ? ", among others" : "");
      }
      const SliceState state = availability == Availability::kDraining ? SliceState::kDraining : first.state;
      return fmt::format("{} {} ({}: {}{})", count, state == SliceState::kInUse ? "in use" : to_string(state),
                         first.name, first.find_first_reason(state)->message, count > 1 ? "; and others" : "");
    }
  };

  // Returns the subset of `slices` that matches the selectors of at least one slice index.
  SparseBitset select_matching_slices(const BucketKey& key, const SparseBitset& slices) {
    std::set<const SparseBitset*> groups;
    for (int index = 0; index < (requirements_.worker_selectors.empty() ? 1 : requirements_.slice_count); ++index)
      groups.insert(selection_.get_matching_slices(index, key));
    SparseBitset matching;
    for (const SparseBitset* group : groups) matching = matching | (group == nullptr ? slices : slices & *group);
    return matching;
  }

  std::optional<std::string> find_exclusion_reason(const BucketKey& key) const {
    const auto& subcluster = key.slice_class.subcluster;
    if (!key.matches_type(requirements_)) return "of another type";
    if (subcluster != requirements_.filter.subcluster) return describe_subcluster(subcluster);
    if (selection_.is_excluded_as_simulated(key))
      return fmt::format("simulated, which requires the selector {}", kSimulatedLabel);
    if (!key.meets_requirements(requirements_)) return "with another number of workers";
    return std::nullopt;
  }

  const SliceTable& slices_;
  const SliceRequirements& requirements_;
  const BlockerLookup& find_blocker_;
  Selection selection_;
  std::array<SliceSample, std::tuple_size_v<Bucket>> samples_;  // by Availability
  std::set<BucketKey> ready_keys_;
  std::map<std::string, std::size_t> excluded_counts_;  // by reason
};

std::string SliceInventory::explain_shortage(const SliceRequirements& requirements,
                                             const BlockerLookup& find_blocker) const {
  ShortageExplanation explanation(*this, requirements, find_blocker);
  std::set<SharedVerdict> named_slices;
  for (const std::string& name : requirements.names) named_slices.insert_range(slices_.find_slices(name));
  for (const SharedVerdict& slice : named_slices) {
    SparseBitset single_slice;
    single_slice.set(slice->dense_id, true);
    explanation.add_slices(BucketKey::from_verdict(*slice), get_availability(*slice), single_slice);
  }
  for (const auto& [key, bucket] : buckets_) {
    if (!requirements.names.empty() || !key.matches_type(requirements)) continue;
    for (std::size_t index = 0; index < bucket.size(); ++index)
      explanation.add_slices(key, static_cast<Availability>(index), bucket.at(index).slices);
  }
  std::vector<std::string> parts = explanation.format_parts();
  for (const std::string& name : requirements.names) {
    if (slices_.find_slices(name).empty()) parts.push_back("no slice is named " + quote_text(name));
  }
  return fmt::format("need {}; {}", requirements.to_string(), format_truncated_list(parts, 10));
}

}  // namespace slicewatch
