#include "util/sparse_bitset.h"

#include <algorithm>
#include <functional>

namespace slicewatch {

SparseBitset SparseBitset::from_zero_counts(std::span<const DenseId> counts) {
  SparseBitset zeros;
  for (DenseId first_id = 0; first_id < counts.size(); first_id += kWordBits) {
    const auto chunk = counts.subspan(first_id, std::min<std::size_t>(kWordBits, counts.size() - first_id));
    std::uint64_t bits = 0;
    for (std::size_t bit = 0; bit < chunk.size(); ++bit) bits |= static_cast<std::uint64_t>(chunk[bit] == 0) << bit;
    if (bits != 0) zeros.words_.push_back({first_id, bits});
  }
  return zeros;
}

SparseBitset SparseBitset::from_bitmap(std::span<const std::uint64_t> bitmap) {
  SparseBitset ids;
  for (DenseId index = 0; index < bitmap.size(); ++index) {
    if (bitmap[index] != 0) ids.words_.push_back({index * kWordBits, bitmap[index]});
  }
  return ids;
}

void SparseBitset::add_to_bitmap(std::vector<std::uint64_t>& bitmap) const {
  for (const Word& word : words_) get_or_resize(bitmap, word.first_id / kWordBits) |= word.bits;
}

void SparseBitset::set(DenseId id, bool is_present) {
  const DenseId first_id = id - (id % kWordBits);
  const std::uint64_t bit = std::uint64_t{1} << (id % kWordBits);
  // Fast path for the last word, because a fleet is loaded in ascending id order.
  auto word = !empty() && words_.back().first_id == first_id
                  ? std::prev(words_.end())
                  : std::ranges::lower_bound(words_, first_id, {}, &Word::first_id);
  if (word == words_.end() || word->first_id != first_id) word = words_.insert(word, {first_id});
  word->bits = is_present ? word->bits | bit : word->bits & ~bit;
  if (word->bits == 0) words_.erase(word);
}

bool SparseBitset::contains(DenseId id) const {
  const DenseId first_id = id - (id % kWordBits);
  const auto word = std::ranges::lower_bound(words_, first_id, {}, &Word::first_id);
  return word != words_.end() && word->first_id == first_id && ((word->bits >> (id % kWordBits)) & 1U) != 0;
}

std::size_t SparseBitset::size() const {
  std::size_t size = 0;
  for (const Word& word : words_) size += std::popcount(word.bits);
  return size;
}

SparseBitset SparseBitset::combine(const SparseBitset& other, const auto& operation) const {
  SparseBitset result;
  auto left = words_.begin();
  auto right = other.words_.begin();
  while (left != words_.end() || right != other.words_.end()) {
    const bool has_left = left != words_.end() && (right == other.words_.end() || left->first_id <= right->first_id);
    const bool has_right = right != other.words_.end() && (left == words_.end() || right->first_id <= left->first_id);
    const DenseId first_id = has_left ? left->first_id : right->first_id;
    const std::uint64_t bits = operation(has_left ? (left++)->bits : 0, has_right ? (right++)->bits : 0);
    if (bits != 0) result.words_.push_back({first_id, bits});
  }
  return result;
}

// Iterates over the smaller operand, because one large selection is intersected with many small sets.
SparseBitset SparseBitset::operator&(const SparseBitset& other) const {
  if (words_.size() > other.words_.size()) return other & *this;
  SparseBitset result;
  auto match = other.words_.begin();
  for (const Word& word : words_) {
    if (match != other.words_.end() && match->first_id < word.first_id)
      match = std::ranges::lower_bound(match, other.words_.end(), word.first_id, {}, &Word::first_id);
    if (match == other.words_.end() || match->first_id != word.first_id) continue;
    if (const std::uint64_t bits = word.bits & (match++)->bits; bits != 0)
      result.words_.push_back({word.first_id, bits});
  }
  return result;
}

SparseBitset SparseBitset::operator|(const SparseBitset& other) const { return combine(other, std::bit_or<>()); }

SparseBitset SparseBitset::operator-(const SparseBitset& other) const {
  return combine(other, [](std::uint64_t left, std::uint64_t right) { return left & ~right; });
}

}  // namespace slicewatch
