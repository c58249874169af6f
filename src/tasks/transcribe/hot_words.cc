#include "tasks/transcribe/hot_words.h"

#include <algorithm>
#include <map>

#include "text/unicode.h"

namespace gloam {
namespace {

// In logits.
constexpr float kStartBonus = 3;
constexpr float kContinuationBonus = 7;

}  // namespace

HotWords::HotWords(const std::vector<std::string>& phrases, const Tokenizer& tokenizer) {
  for (const std::string& given : phrases) {
    expect_utf8(given, "a hot word");
    const std::string phrase = on_one_line(given);
    if (phrase.empty()) continue;
    std::string_view rest = phrase;
    const bool spaced = !is_unspaced(take_character(rest));
    spellings_.push_back({tokenizer.encode(phrase), spaced});
    if (spaced) spellings_.push_back({tokenizer.encode(" " + phrase), false});
  }
}

void HotWords::bias(std::span<const TokenId> generated, Logits& logits) const {
  std::map<TokenId, float> bonuses;  // Phrases that share a token do not add up.
  for (const auto& [tokens, only_at_start] : spellings_) {
    for (std::size_t said = 0; said < tokens.size() && said <= generated.size(); ++said) {
      if (only_at_start && said != generated.size()) continue;
      if (!std::ranges::equal(generated.last(said), std::span(tokens).first(said))) continue;
      float& bonus = bonuses[tokens[said]];
      bonus = std::max(bonus, said == 0 ? kStartBonus : kContinuationBonus);
    }
  }
  for (const auto& [token, bonus] : bonuses) logits.add(token, bonus);
}

}  // namespace gloam
