#include "text/spoken/rules.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace gloam {

Rule::Rule(std::string_view pattern, const char* replacement)
    : Rule(pattern, [replacement](Groups groups) {
        std::string result;
        for (const char* next = replacement; *next != '\0'; ++next)
          result += *next == '$' ? groups[*++next - '0'] : std::string_view(next, 1);
        return result;
      }) {}

std::string apply_rules(std::span<const Rule> rules, std::string_view text) {
  std::string result(text);
  for (const Rule& rule : rules) result = rule.pattern.replace(result, rule.rewrite);
  return result;
}

Rule whole_text_rule(std::string (*rewrite)(std::string_view text)) {
  return {"(?s).++", [rewrite](Groups all) { return rewrite(all[0]); }};
}

std::string any_of_words(std::vector<std::string_view> words) {
  std::ranges::sort(words, std::greater(), &std::string_view::size);
  return fmt::format(R"((?:\Q{}\E))", fmt::join(words, R"(\E|\Q)"));
}

Rule rule_from(const WordTable& table, const char* margin) {
  return {any_key_of(table),
          [&table, margin](Groups found) { return fmt::format("{0}{1}{0}", margin, table.at(found[0])); }};
}

std::string digits_in(std::string_view text) {
  std::string digits;
  std::ranges::copy_if(text, std::back_inserter(digits), [](char c) { return c >= '0' && c <= '9'; });
  return digits;
}

std::int64_t value_of(std::string_view digits) {
  std::int64_t value = 0;
  for (const char digit : digits_in(digits)) value = 10 * value + (digit - '0');
  return value;
}

}  // namespace gloam
