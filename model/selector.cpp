#include "model/selector.h"

#include <algorithm>
#include <ranges>

#include "model/limits.h"
#include "util/error.h"

namespace slicewatch {
namespace {

// Splits `text` at the commas that are outside parentheses.
std::vector<std::string_view> split_terms(std::string_view text) {
  std::vector<std::string_view> terms;
  std::size_t start = 0;
  bool in_parentheses = false;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || (text[i] == ',' && !in_parentheses)) {
      terms.push_back(trim(text.substr(start, i - start)));
      start = i + 1;
    } else if (text[i] == '(' || text[i] == ')') {
      in_parentheses = text[i] == '(';
    }
  }
  return terms;
}

bool consume_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text = trim(text.substr(prefix.size()));
  return true;
}

void sort_and_deduplicate(auto& items) {
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
  items.shrink_to_fit();
}

Selector::Term parse_term(std::string_view text) {
  std::string_view remaining = text;
  if (consume_prefix(remaining, "!")) return {.key = parse_label_key(remaining), .is_negated = true};

  Selector::Term term{.key = parse_label_key(remaining.substr(0, remaining.find_first_of("=! \t(")))};
  consume_prefix(remaining, term.key);
  if (remaining.empty()) return term;

  term.is_negated = remaining.starts_with("!=") || remaining.starts_with("notin");
  if (consume_prefix(remaining, "!=") || consume_prefix(remaining, "==") || consume_prefix(remaining, "=")) {
    term.values = {parse_label_value(remaining)};
    return term;
  }
  const bool has_set_operator = consume_prefix(remaining, "in") || consume_prefix(remaining, "notin");
  if (!has_set_operator || !consume_prefix(remaining, "(") || !remaining.ends_with(')') || remaining == ")")
    throw InputError("{} is not a selector term: use a=b, a!=b, a in (b,c), a notin (b,c), a or !a", quote_text(text));
  remaining.remove_suffix(1);
  for (const auto value : split(remaining, ',')) term.values.push_back(parse_label_value(value));
  sort_and_deduplicate(term.values);
  return term;
}

}  // namespace

Selector::Selector(std::vector<Term> terms) {
  sort_and_deduplicate(terms);
  if (!terms.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(terms));
}

Selector Selector::parse(std::string_view text) {
  if (trim(text).empty()) return {};
  const auto term_texts = split_terms(text);
  if (term_texts.size() > kMaxSelectorTerms) throw InputError("a selector has at most {} terms", kMaxSelectorTerms);
  return Selector(term_texts | std::views::transform(parse_term) | std::ranges::to<std::vector>());
}

Selector SelectorParser::parse(std::string_view text) {
  auto entry = selectors_by_text_.find(text);
  if (entry == selectors_by_text_.end()) entry = selectors_by_text_.emplace(text, Selector::parse(text)).first;
  return entry->second;
}

bool Selector::matches(const Labels& labels, std::string_view ignored_key) const {
  return std::ranges::all_of(get_terms(), [&](const Term& term) {
    const auto label = labels.find(term.key);
    const bool has_label =
        label && (term.values.empty() || std::ranges::binary_search(term.values, *label, std::less<>()));
    return has_label != term.is_negated || term.key == ignored_key;
  });
}

std::string Selector::to_string() const {
  std::vector<std::string> term_texts;
  for (const auto& [key, values, is_negated] : get_terms()) {
    if (values.empty()) {
      term_texts.push_back(is_negated ? '!' + key : key);
    } else if (values.size() == 1) {
      term_texts.push_back(fmt::format("{}{}{}", key, is_negated ? "!=" : "=", values.front()));
    } else {
      term_texts.push_back(fmt::format("{} {} ({})", key, is_negated ? "notin" : "in", fmt::join(values, ",")));
    }
  }
  return fmt::to_string(fmt::join(term_texts, ","));
}

std::size_t Selector::count_values() const {
  std::size_t count = 0;
  for (const Term& term : get_terms()) count += std::max<std::size_t>(1, term.values.size());
  return count;
}

std::size_t Selector::estimate_bytes() const {
  std::size_t count = 0;
  for (const Term& term : get_terms()) {
    count += sizeof term + term.key.size();
    for (const std::string& value : term.values) count += sizeof(std::string) + value.size();
  }
  return count;
}

std::strong_ordering Selector::operator<=>(const Selector& other) const {
  if (terms_ == other.terms_) return std::strong_ordering::equal;
  return terms_ && other.terms_ ? *terms_ <=> *other.terms_ : get_terms().size() <=> other.get_terms().size();
}

Selector Selector::replace_key_terms(std::string_view key, std::string_view value) const {
  std::vector new_terms(std::from_range, get_terms());
  std::erase_if(new_terms, [&](const Term& term) { return term.key == key; });
  Term& term = new_terms.emplace_back(Term{.key = std::string(key), .is_negated = value.empty()});
  if (!value.empty()) term.values.emplace_back(value);
  return Selector(std::move(new_terms));
}

Selector Selector::merge_common_terms(std::span<const Selector> others) const {
  if (others.empty()) return *this;
  std::vector common_terms(std::from_range, others.front().get_terms());
  std::erase_if(common_terms,
                [](const Term& term) { return term.key == kSliceNameLabel || term.key == kWorkerIdLabel; });
  for (const auto& [previous, other] : others | std::views::pairwise) {
    if (other.terms_ != previous.terms_)
      std::erase_if(common_terms,
                    [&](const Term& term) { return !std::ranges::binary_search(other.get_terms(), term); });
  }
  common_terms.append_range(get_terms());
  return Selector(std::move(common_terms));
}

std::vector<std::string> Selector::get_required_values(std::string_view key) const {
  std::vector<std::string> values;
  for (const Term& term : get_terms()) {
    if (term.key == key && !term.is_negated) values.append_range(term.values);
  }
  return values;
}

}  // namespace slicewatch
