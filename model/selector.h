#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/labels.h"

namespace slicewatch {

// A Kubernetes label selector: "a=b,c!=d,e in (f,g),h notin (i),j,!k". Every term must match.
// A selector is immutable, and copies share their terms.
class Selector {
 public:
  struct Term {
    std::string key;
    std::vector<std::string> values;  // sorted; empty matches any value
    bool is_negated = false;

    auto operator<=>(const Term&) const = default;
  };

  Selector() = default;
  explicit Selector(std::vector<Term> terms);
  // Throws InputError. An empty `text` selects every host.
  static Selector parse(std::string_view text);

  // Terms whose key is `ignored_key` always match.
  bool matches(const Labels& labels, std::string_view ignored_key = {}) const;
  std::span<const Term> get_terms() const { return terms_ ? std::span(*terms_) : std::span<const Term>(); }
  bool empty() const { return !terms_; }
  // A term without values counts as one.
  std::size_t count_values() const;
  // Estimates the memory that the terms use.
  std::size_t estimate_bytes() const;
  // `parse` converts the result back to an equal selector.
  std::string to_string() const;

  // Returns a copy whose terms for `key` are replaced by "key=value", or by "!key" if `value` is empty.
  Selector replace_key_terms(std::string_view key, std::string_view value) const;
  // Returns a copy extended by the terms common to all `others`, except terms for the slice name or worker id.
  Selector merge_common_terms(std::span<const Selector> others) const;
  // Returns the values of the non-negated terms for `key`.
  std::vector<std::string> get_required_values(std::string_view key) const;

  std::strong_ordering operator<=>(const Selector& other) const;
  bool operator==(const Selector& other) const { return std::is_eq(*this <=> other); }

 private:
  std::shared_ptr<const std::vector<Term>> terms_;  // sorted and distinct; null if there are none
};

// Caches parsed selectors, so that equal texts in a list share their terms.
class SelectorParser {
 public:
  // Throws InputError.
  Selector parse(std::string_view text);

 private:
  std::map<std::string, Selector, std::less<>> selectors_by_text_;
};

}  // namespace slicewatch
