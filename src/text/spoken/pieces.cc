#include "text/spoken/pieces.h"

#include <algorithm>

#include "base/error.h"
#include "text/spoken/chinese.h"
#include "text/spoken/english.h"
#include "text/spoken/pinyin.h"
#include "text/spoken/rules.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr double kShortestPiece = 30;
constexpr Index kLongestPiece = 60;
constexpr double kSyllableLength = 0.7;
// A line this wide was wrapped, and so was one of half the width before a small letter. A shorter one is a heading.
constexpr Index kWrappedColumns = 50;

const std::string kMark = "[。，.?!;:,]";

Index count_of(const Pattern& pattern, std::string_view text) {
  Index count = 0;
  pattern.replace(text, [&](Groups) {
    ++count;
    return "";
  });
  return count;
}

bool has_letters(std::string_view text) {
  static const Pattern kLetter(R"([\p{L}\p{Co}])");
  return kLetter.occurs_in(text);
}

bool is_mark(std::string_view unit) {
  static const Pattern kAnyMark(kMark);
  return kAnyMark.occurs_in(unit);
}

// Gives each character its plainest spelling, so that the languages' rules need to know only that one.
std::string plain_characters(std::string_view text) {
  static const WordTable kPlain = {{"℃", "°C"}, {"℉", "°F"},  {"…", "..."},  {"’", "'"},    {"‘", "'"},
                                   {"−", "-"},  {"–", "-"},   {"‑", "-"},    {"‐", "-"},    {"￥", "¥"},
                                   {"〜", "~"}, {"㎡", "m²"}, {"½", " 1/2"}, {"¼", " 1/4"}, {"¾", " 3/4"},
                                   {"ﬁ", "fi"}, {"ﬂ", "fl"},  {"⅓", " 1/3"}, {"⅔", " 2/3"}, {"⅛", " 1/8"}};
  static const WordTable kRaised = {{"⁰", "0"}, {"¹", "1"}, {"²", "2"}, {"³", "3"}, {"⁴", "4"}, {"⁵", "5"},
                                    {"⁶", "6"}, {"⁷", "7"}, {"⁸", "8"}, {"⁹", "9"}, {"⁻", "-"}};
  static const Rule kLower = rule_from(kRaised);
  static const std::vector<Rule> kRules = {
      {R"(\x1B\[[0-9;]{0,40}[A-Za-z])", ""},  // A terminal's colours.
      {R"(\r\n?|[\f\v\x{85}\x{2028}\x{2029}])", "\n"},
      {R"([\p{Cf}\x{FE00}-\x{FE0F}\x{20E3}])", ""},
      {R"([\p{Zs}\x00-\x09\x0E-\x1F\x7F]++)", " "},
      // A wide comma or colon between digits never joins them into one number, but a colon may make a time.
      {"，", ", "},
      {R"([\x{FF01}-\x{FF5E}])",
       [](Groups found) {
         std::string_view wide = found[0];
         return utf8_of(take_character(wide) - 0xFEE0);
       }},
      rule_from(kPlain),
      {"(?<=[0-9])(?![²³](?![⁰¹²³⁴-⁹]))⁻?[⁰¹²³⁴-⁹]++",
       [](Groups found) { return "^" + apply_rules({&kLower, 1}, found[0]); }},
      {R"(!?\[([^\[\]\n]{0,200})\]\([^()\s]{0,200}[./#][^()\s]{0,2000}+\))", "$1"},  // A Markdown link.
  };
  return apply_rules(kRules, to_nfc(text));
}

// A final question mark stays. Any other mark, or none, becomes a full stop.
std::string closed(std::string_view text, bool chinese) {
  static const std::vector<Rule> kTrim = {{"^(?: |" + kMark + ")++", ""}, {"[。，.!;:, ] ?$", ""}};
  const std::string open = apply_rules(kTrim, text);
  return open.empty() || open.ends_with('?') ? open : open + (chinese ? "。" : ".");
}

std::string spell_out(std::string_view paragraph, bool chinese) {
  static const std::vector<Rule> kTidy = {{kMark + " ?(?=" + kMark + ")", ""}, {"!", "."}, {"^ | $", ""}};
  static const Pattern kEndsOnMark(kMark + "$");
  const std::string words =
      apply_rules(kTidy, to_lower(chinese ? chinese::spell_out(paragraph) : english::spell_out(paragraph)));
  return kEndsOnMark.occurs_in(words) ? words : closed(words, chinese);
}

bool continues(std::string_view line, std::string_view next) {
  static const Pattern kListMarker(R"(\A(?:[-*+•]|#{1,6}|[0-9]{1,3}[.)]) )");
  static const Pattern kSmallLetter(R"(\A\p{Ll})");
  return !next.empty() && !kListMarker.occurs_in(next) &&
         display_width(line) >= (kSmallLetter.occurs_in(next) ? kWrappedColumns / 2 : kWrappedColumns);
}

// The whole text, with its pinyin still hidden. Each paragraph has its own language, and one without letters takes
// that of the text.
std::string spell_out(std::string_view text) {
  if (std::ssize(text) > kMaxSpokenBytes) fail("the text is longer than {} bytes; speak it in parts", kMaxSpokenBytes);
  expect_utf8(text, "the text");
  const std::string plain = hide_pinyin(plain_characters(text));
  const bool mostly_chinese = is_chinese(plain);
  std::string_view rest = plain;
  const auto take_line = [&] {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    return trim(line);
  };
  std::string all;
  std::string paragraph;
  for (std::string_view line = take_line(); !line.empty() || !rest.empty();) {
    paragraph.append(line).push_back(' ');
    const std::string_view last = std::exchange(line, take_line());
    if (continues(last, line)) continue;
    const bool chinese = has_letters(paragraph) ? is_chinese(paragraph) : mostly_chinese;
    const std::string words =
        has_letters(paragraph) || !digits_in(paragraph).empty() ? spell_out(trim(paragraph), chinese) : "";
    if (has_letters(words)) all.append(all.empty() || (chinese && !all.ends_with('.')) ? "" : " ").append(words);
    paragraph.clear();
  }
  return all;
}

// A word, a Chinese character or a mark, each with the space after it.
std::vector<std::string_view> units_of(std::string_view text) {
  static const Pattern kUnit(R"((?:(?:(?![\p{sc:Han}\p{Co}])[\p{L}\p{M}']){1,40}|.) ?)");
  std::vector<std::string_view> units;
  kUnit.split(text, units);
  return units;
}

void add_piece(std::span<const std::string_view> units, std::vector<std::string>& pieces) {
  const std::string_view text(units.front().begin(), units.back().end());
  if (has_letters(text)) pieces.push_back(spell_pinyin(closed(trim(text), is_chinese(text))));
}

// Cuts an overlong stretch, at a mark if it has one.
void add_in_parts(std::span<const std::string_view> units, double length, std::vector<std::string>& pieces) {
  while (length > kLongestPiece && units.size() > 1) {
    std::size_t count = std::ssize(units) > kLongestPiece ? kLongestPiece : units.size() / 2;
    for (std::size_t i = count; i > 0; --i) {
      if (!is_mark(units[i])) continue;
      count = i + 1;
      break;
    }
    add_piece(units.first(count), pieces);
    for (const std::string_view unit : units.first(count)) length -= spoken_length(unit);
    units = units.subspan(count);
  }
  if (!units.empty()) add_piece(units, pieces);
}

}  // namespace

bool is_chinese(std::string_view text) {
  static const Pattern kCharacter(R"([\p{sc:Han}\p{Co}])");
  static const Pattern kWord(R"(\p{Latin}++)");
  return kCharacter.occurs_in(text) && count_of(kCharacter, text) >= count_of(kWord, text);
}

double spoken_length(std::string_view word) {
  word = trim(word);
  if (!std::ranges::all_of(word, [](char c) { return c >= 'a' && c <= 'z'; })) return 1;
  if (word.ends_with('e') && !word.ends_with("le")) word.remove_suffix(1);
  int syllables = 0;
  for (bool in_vowels = false; const char letter : word) {
    const bool is_vowel = std::string_view("aeiouy").find(letter) != std::string_view::npos;
    syllables += static_cast<int>(!std::exchange(in_vowels, is_vowel) && is_vowel);
  }
  return kSyllableLength * std::max(syllables, 1);
}

std::vector<std::string> spoken_pieces(std::string_view text) {
  static const Pattern kClause("[^。，.?!;:,]*+" + kMark + "?+ ?");
  std::vector<std::string> pieces;
  std::vector<std::string_view> units;
  double length = 0;
  const std::string all = spell_out(text);
  kClause.replace(all, [&](Groups clause) {
    for (const std::string_view unit : units_of(clause[0])) length += spoken_length(units.emplace_back(unit));
    if (length >= kShortestPiece) add_in_parts(std::exchange(units, {}), std::exchange(length, 0), pieces);
    return "";
  });
  add_in_parts(units, length, pieces);
  if (pieces.empty()) fail<UsageError>("the text has nothing to say: it holds no words or numbers");
  return pieces;
}

std::string spoken_form(std::string_view text) {
  const std::string all = spell_out(text);
  return spell_pinyin(closed(all, is_chinese(all)));
}

std::vector<std::string> spoken_words(std::string_view text) {
  const std::string all = spell_out(text);
  std::vector<std::string> words;
  for (const std::string_view unit : units_of(all)) {
    if (has_letters(unit)) words.emplace_back(trim(unit));
  }
  return words;
}

}  // namespace gloam
