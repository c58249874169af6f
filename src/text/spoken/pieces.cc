#include "text/spoken/pieces.h"

#include <algorithm>

#include "base/error.h"
#include "text/spoken/chinese.h"
#include "text/spoken/english.h"
#include "text/spoken/foreign_text.h"
#include "text/spoken/pinyin.h"
#include "text/spoken/plain_text.h"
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

// As plain_text() gives it, with its pinyin hidden.
std::string prepared(std::string_view text) {
  if (std::ssize(text) > kMaxSpokenBytes) fail("the text is longer than {} bytes; speak it in parts", kMaxSpokenBytes);
  expect_utf8(text, "the text");
  return hide_pinyin(plain_text(text));
}

void warn_of_foreign_text(std::string_view plain, Watcher& watcher) {
  static const Rule kOpening(R"((?s)\A\s*+(.{1,40}(?=\s|\z)|.{1,40}).*+)", "$1");
  if (const std::optional<std::string_view> foreign = find_foreign_text(plain)) {
    watcher.warn(fmt::format(
        "GLM-TTS speaks only English and Chinese, and {:?} seems to be neither; expect wrong sounds, and numbers in "
        "the wrong language",
        on_one_line(apply_rules({&kOpening, 1}, *foreign))));
  }
}

// The whole of a prepared text. Each paragraph has its own language, and one without letters takes that of the text.
std::string spell_out(std::string_view plain) {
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
  // Chinese writes letters, acronyms and models such as A380 in Latin too, so alone they are no words of English.
  static const Pattern kWord(R"((?<![\p{Latin}0-9])(?:\p{Latin}++(?= \p{Latin})|\p{Latin}\p{Ll}++(?![\p{Latin}0-9])))");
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

std::vector<std::string> spoken_pieces(std::string_view text, Watcher& watcher) {
  static const Pattern kClause("[^。，.?!;:,]*+" + kMark + "?+ ?");
  std::vector<std::string> pieces;
  std::vector<std::string_view> units;
  double length = 0;
  std::string all = prepared(text);
  warn_of_foreign_text(all, watcher);
  all = spell_out(all);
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
  const std::string all = spell_out(prepared(text));
  return spell_pinyin(closed(all, is_chinese(all)));
}

std::vector<std::string> spoken_words(std::string_view text) {
  const std::string all = spell_out(prepared(text));
  std::vector<std::string> words;
  for (const std::string_view unit : units_of(all)) {
    if (has_letters(unit)) words.emplace_back(trim(unit));
  }
  return words;
}

}  // namespace gloam
