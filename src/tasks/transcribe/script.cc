#include "tasks/transcribe/script.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "tasks/transcribe/words.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr float kSkipCost = 0.25F;       // For each letter of the script that is passed over before a piece.
constexpr float kMostDifference = 0.7F;  // Of what was heard. Beyond it, the speech is not in the script.

void append_letters(std::string_view text, std::u32string& letters) {
  const std::string audible = audible_form(text);
  for (std::string_view rest = audible; !rest.empty();) letters += static_cast<char32_t>(take_character(rest));
}

}  // namespace

Script::Script(std::string_view text) {
  for (const auto line : std::views::split(text, '\n')) whole_.text += on_one_line({line.begin(), line.end()}) + "\n";
  whole_.words = words_in(whole_.text);
}

std::vector<Segment> Script::take(std::span<const Segment> heard, bool is_last) {
  std::u32string said;
  for (const Segment& segment : heard) append_letters(segment.text, said);
  std::u32string ahead;
  std::vector<std::size_t> ends = {0};
  for (std::size_t word = next_; word < whole_.words.size() && ahead.size() < 3 * said.size() + 300; ++word) {
    append_letters(whole_.text_of(whole_.words[word]), ahead);
    ends.push_back(ahead.size());
  }
  if (is_last && next_ + ends.size() > whole_.words.size() && ahead.size() < said.size() * 3 / 2 + 20)
    return take_rest();

  // The edit distance from what was heard to each beginning of the script.
  std::vector<float> costs(ahead.size() + 1);
  for (std::size_t j = 0; j < costs.size(); ++j) costs[j] = kSkipCost * static_cast<float>(j);
  for (const char32_t letter : said) {
    float diagonal = costs[0]++;
    for (std::size_t j = 1; j < costs.size(); ++j)
      diagonal = std::exchange(
          costs[j], std::min({costs[j] + 1, costs[j - 1] + 1, diagonal + (letter == ahead[j - 1] ? 0.0F : 1.0F)}));
  }
  // On a tie, a last word that was misheard is better taken than left.
  const auto best =
      std::ranges::min_element(ends, {}, [&](std::size_t end) { return costs[end] - 0.01F * static_cast<float>(end); });
  return take_up_to(costs[*best] > kMostDifference * static_cast<float>(said.size()) ? next_
                                                                                     : next_ + (best - ends.begin()));
}

std::vector<Segment> Script::take_up_to(std::size_t end) {
  std::vector<Segment> segments;
  for (std::size_t word = next_; word < end; ++word) {
    const Word& last = whole_.words[word];
    if (word + 1 < end && whole_.text[last.end_byte] != '\n' && !ends_sentence(whole_.text_of(last))) continue;
    const Word all{whole_.words[std::exchange(next_, word + 1)].first_byte, last.end_byte};
    segments.push_back({.text = on_one_line(whole_.text_of(all))});
  }
  return segments;
}

}  // namespace gloam
