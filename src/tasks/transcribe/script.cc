#include "tasks/transcribe/script.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "tasks/transcribe/words.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr float kSkipCost = 0.25F;       // For each letter of the script that is passed over before a piece.
constexpr float kMostDifference = 0.6F;  // Of a segment's letters. Beyond it, that speech is not in the script.
constexpr float kSpareLetters = 3;       // A word or two that differ were more likely misheard.
constexpr double kSlack = 0.5;           // Seconds by which a segment's times may be off.

void append_letters(std::string_view text, std::u32string& letters) {
  const std::string audible = audible_form(text);
  for (std::string_view rest = audible; !rest.empty();) letters += static_cast<char32_t>(take_character(rest));
}

// The cheapest way to match all that was heard so far with some beginning of the script.
struct Match {
  float cost = 0;
  std::size_t first_letter = 0;  // Where the last segment begins in the script.
  bool is_unscripted = false;
};

// By one more segment, at its edit distance, or else at the price of speech that is not in the script.
std::vector<Match> extended(const std::vector<Match>& before, std::u32string_view said, std::u32string_view script) {
  std::vector<Match> matches(before.size());
  for (std::size_t j = 0; j < matches.size(); ++j) matches[j] = {before[j].cost, j};
  const auto plus = [](Match match, float cost) { return Match{match.cost + cost, match.first_letter}; };
  for (const char32_t letter : said) {
    Match diagonal = std::exchange(matches[0], plus(matches[0], 1));
    for (std::size_t j = 1; j < matches.size(); ++j) {
      const Match best = std::ranges::min(
          {plus(diagonal, letter == script[j - 1] ? 0 : 1), plus(matches[j], 1), plus(matches[j - 1], 1)}, {},
          &Match::cost);
      diagonal = std::exchange(matches[j], best);
    }
  }
  for (std::size_t j = 0; j < matches.size(); ++j) {
    const float unscripted = before[j].cost + kSpareLetters + kMostDifference * static_cast<float>(said.size());
    if (unscripted < matches[j].cost) matches[j] = {unscripted, j, true};
  }
  return matches;
}

}  // namespace

Script::Script(std::string_view text) {
  for (const auto line : std::views::split(text, '\n')) whole_.text += on_one_line({line.begin(), line.end()}) + "\n";
  whole_.words = words_in(whole_.text);
}

std::vector<Script::Passage> Script::take(std::span<const Segment> heard, double seconds, bool is_last) {
  std::vector<std::u32string> said(heard.size());
  std::size_t letters = 0;
  for (std::size_t i = 0; i < heard.size(); ++i) {
    append_letters(heard[i].text, said[i]);
    letters += said[i].size();
  }
  std::u32string ahead;
  std::vector<std::size_t> ends = {0};
  for (std::size_t word = next_; word < whole_.words.size() && ahead.size() < 3 * letters + 300; ++word) {
    append_letters(whole_.text_of(whole_.words[word]), ahead);
    ends.push_back(ahead.size());
  }

  std::vector<Match> matches(ahead.size() + 1);
  for (std::size_t j = 0; j < matches.size(); ++j) matches[j].cost = kSkipCost * static_cast<float>(j);
  std::vector<std::vector<Match>> after(said.size());  // Each segment.
  for (std::size_t i = 0; i < said.size(); ++i) after[i] = matches = extended(matches, said[i], ahead);
  // On a tie, a last word that was misheard is better taken than left.
  std::size_t reached =
      std::ranges::min(ends, {}, [&](std::size_t end) { return matches[end].cost - 0.01F * static_cast<float>(end); });
  std::vector<std::optional<std::size_t>> last_letters(heard.size());  // None for speech that is not in the script.
  for (std::size_t i = heard.size(); i-- > 0; reached = after[i][reached].first_letter) {
    if (!after[i][reached].is_unscripted) last_letters[i] = reached;
  }

  // The script's last words have no later chance, and were more likely misheard than left unsaid.
  if (is_last && next_ + ends.size() > whole_.words.size() && ahead.size() < letters * 3 / 2 + 20) {
    const auto last = std::find_if(last_letters.rbegin(), last_letters.rend(), [](auto at) { return at.has_value(); });
    if (last == last_letters.rend()) return {{0, seconds, take_rest()}};
    if (*last != ahead.size()) std::fill(last_letters.rbegin(), std::next(last), ahead.size());
  }

  const std::size_t first_word = next_;
  std::vector<Passage> passages;
  for (std::size_t first = 0, i = 0; i < heard.size(); ++i) {
    const std::optional<std::size_t> last = last_letters[i];
    if (!last) first = i + 1;
    if (!last || (i + 1 < heard.size() && last_letters[i + 1])) continue;
    const auto distance = [&](std::size_t end) { return std::max(end, *last) - std::min(end, *last); };
    passages.push_back({first > 0 ? std::max(heard[first - 1].end, heard[first].start - kSlack) : 0,
                        i + 1 < heard.size() ? std::min(heard[i + 1].start, heard[i].end + kSlack) : seconds,
                        take_up_to(first_word + (std::ranges::min_element(ends, {}, distance) - ends.begin()))});
  }
  return passages;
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
