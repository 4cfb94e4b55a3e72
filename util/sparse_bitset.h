#pragma once

#include <bit>
#include <cstdint>
#include <iterator>
#include <span>
#include <vector>

namespace slicewatch {

// A small integer that identifies a host or a slice inside the registry. Ids are reused and never shown to users.
using DenseId = std::uint32_t;

// A bitmap that stores only nonzero words. Small sets use little memory, and an operation on 100,000 ids takes
// microseconds.
class SparseBitset {
  static constexpr DenseId kWordBits = 64;
  struct Word {
    DenseId first_id = 0;  // the id of bit 0, a multiple of kWordBits
    std::uint64_t bits = 0;
  };

 public:
  // Iterates in ascending order.
  class Iterator {
   public:
    Iterator(const Word* word, const Word* end) : word_(word), end_(end), unvisited_(word == end ? 0 : word->bits) {}

    DenseId operator*() const { return word_->first_id + std::countr_zero(unvisited_); }
    Iterator& operator++() {
      unvisited_ &= unvisited_ - 1;
      if (unvisited_ == 0 && ++word_ != end_) unvisited_ = word_->bits;
      return *this;
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return word_ == end_; }

   private:
    const Word* word_;
    const Word* end_;
    std::uint64_t unvisited_;
  };

  // Returns the indexes at which `counts` is 0.
  static SparseBitset from_zero_counts(std::span<const DenseId> counts);

  // `bitmap` is dense, with 64 ids per element.
  static SparseBitset from_bitmap(std::span<const std::uint64_t> bitmap);
  // ORs this set into `bitmap`, in time linear in this set's size. Use it to compute the union of many sets.
  void add_to_bitmap(std::vector<std::uint64_t>& bitmap) const;

  void set(DenseId id, bool is_present);
  bool contains(DenseId id) const;
  bool empty() const { return words_.empty(); }
  std::size_t size() const;

  Iterator begin() const { return {words_.data(), words_.data() + words_.size()}; }
  static std::default_sentinel_t end() { return {}; }

  SparseBitset operator&(const SparseBitset& other) const;
  SparseBitset operator|(const SparseBitset& other) const;
  SparseBitset operator-(const SparseBitset& other) const;

 private:
  SparseBitset combine(const SparseBitset& other, const auto& operation) const;

  std::vector<Word> words_;  // sorted by `first_id`
};

// Maps ids to values. `allocate` reuses the most recently released id, if any.
template <typename Value>
class IdAllocator {
 public:
  DenseId allocate(Value value) {
    if (free_ids_.empty()) {
      values_.push_back(value);
      return static_cast<DenseId>(values_.size() - 1);
    }
    const DenseId id = free_ids_.back();
    free_ids_.pop_back();
    values_[id] = value;
    return id;
  }
  void release(DenseId id) { free_ids_.push_back(id); }
  const Value& operator[](DenseId id) const { return values_[id]; }

 private:
  std::vector<Value> values_;
  std::vector<DenseId> free_ids_;
};

// Returns `items[id]`, first extending `items` with `fill_value` if `id` is out of range.
template <typename Item>
Item& get_or_resize(std::vector<Item>& items, DenseId id, const Item& fill_value = {}) {
  if (id >= items.size()) items.resize(id + 1, fill_value);
  return items[id];
}

}  // namespace slicewatch
