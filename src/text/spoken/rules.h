// Lists of rewrites, each applied to what the one before has left.
#pragma once

#include <cstdint>
#include <map>

#include "text/pattern.h"

namespace gloam {

struct Rule {
  Rule(std::string_view pattern, Rewrite rewrite) : pattern(pattern), rewrite(std::move(rewrite)) {}
  // In the replacement, $1 to $9 stand for the groups.
  Rule(std::string_view pattern, const char* replacement);

  Pattern pattern;
  Rewrite rewrite;
};

std::string apply_rules(std::span<const Rule> rules, std::string_view text);

// Runs another list of rules as one step of this one.
Rule whole_text_rule(std::string (*rewrite)(std::string_view text));

// A pattern that matches any of a table's keys literally, and prefers the longest.
std::string any_of_words(std::vector<std::string_view> words);

template <class Table>
std::string any_key_of(const Table& table) {
  std::vector<std::string_view> words;
  words.reserve(table.size());
  for (const auto& entry : table) words.push_back(entry.first);
  return any_of_words(std::move(words));
}

using WordTable = std::map<std::string_view, std::string_view>;

// Replaces each key by its word, with `margin` on both sides. The table must outlive the rule.
Rule rule_from(const WordTable& table, const char* margin = "");

// Of at most 18 digits. Anything else in the text, such as a comma, is skipped.
std::int64_t value_of(std::string_view digits);

// Only the digits.
std::string digits_in(std::string_view text);

}  // namespace gloam
