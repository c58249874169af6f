#include "tasks/transcribe/words.h"

#include "text/pattern.h"
#include "text/unicode.h"

namespace gloam {

std::vector<Word> words_in(std::string_view text) {
  static const Pattern kLetter(R"([\p{L}\p{N}])");
  static const Pattern kOpening(R"([\p{Ps}\p{Pi}¿¡])");
  std::vector<Word> words;
  bool has_letter = false;  // A mark that stands alone joins a neighbour.
  bool may_end = false;
  bool after_space = false;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t byte = text.size() - rest.size();
    const std::int32_t character = take_character(rest);
    if (character == ' ' || character == '\n') {
      may_end = after_space = true;
      continue;
    }
    const bool is_letter = kLetter.occurs_in(utf8_of(character));
    const bool stands_alone = is_letter && is_unspaced(character);
    const bool leads = is_letter || kOpening.occurs_in(utf8_of(character)) ||
                       (after_space && !rest.empty() && rest[0] != ' ' && rest[0] != '\n');
    if (words.empty() || (has_letter && leads && (may_end || stands_alone))) {
      words.push_back({byte});
      has_letter = may_end = false;
    }
    words.back().end_byte = text.size() - rest.size();
    has_letter = has_letter || is_letter;
    may_end = is_letter ? stands_alone : may_end || is_unspaced(character);
    after_space = false;
  }
  return words;
}

std::string audible_form(std::string_view text) {
  static const Pattern kSilent(R"([^\p{L}\p{M}\p{N}']++)");
  static const Pattern kApostrophe("’");
  return kSilent.replace(kApostrophe.replace(to_lower(text), [](Groups) { return "'"; }), [](Groups) { return ""; });
}

bool ends_sentence(std::string_view word) {
  static const Pattern kEnd(R"((?<!\bMr|\bMrs|\bMs|\bDr|\bSt|\b\p{Lu})[.!?。！？…][\p{Pe}\p{Pf}"']*+\z)");
  return kEnd.occurs_in(word);
}

bool ends_phrase(std::string_view word) {
  static const Pattern kEnd(R"([,;:，、；：—–][\p{Pe}\p{Pf}"']*+\z)");
  return ends_sentence(word) || kEnd.occurs_in(word);
}

void estimate_word_times(Segment& segment) {
  segment.words = words_in(segment.text);
  const auto time_at = [&](std::size_t byte) {
    return segment.start +
           (segment.end - segment.start) * static_cast<double>(byte) / static_cast<double>(segment.text.size());
  };
  for (Word& word : segment.words) {
    word.start = time_at(word.first_byte);
    word.end = time_at(word.end_byte);
  }
}

void shift(Segment& segment, double seconds) {
  segment.start += seconds;
  segment.end += seconds;
  for (Word& word : segment.words) {
    word.start += seconds;
    word.end += seconds;
  }
}

void append(Segment& segment, const Segment& next) {
  std::string_view rest = next.text;
  if (!is_unspaced(take_character(rest))) segment.text += ' ';
  for (const Word& word : next.words)
    segment.words.push_back(
        {word.first_byte + segment.text.size(), word.end_byte + segment.text.size(), word.start, word.end});
  segment.text += next.text;
  segment.end = next.end;
}

Segment part_of(const Segment& segment, std::size_t first_word, std::size_t end_word) {
  Segment part = segment;
  part.words.assign(segment.words.begin() + first_word, segment.words.begin() + end_word);
  const std::size_t offset = part.words.front().first_byte;
  part.text = segment.text.substr(offset, part.words.back().end_byte - offset);
  for (Word& word : part.words) {
    word.first_byte -= offset;
    word.end_byte -= offset;
  }
  part.start = part.words.front().start;
  part.end = part.words.back().end;
  if (first_word > 0) part.tokens.clear();
  return part;
}

}  // namespace gloam
