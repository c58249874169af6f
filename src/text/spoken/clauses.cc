#include "text/spoken/clauses.h"

#include <array>

#include "base/error.h"
#include "text/pattern.h"
#include "text/spoken/pieces.h"
#include "text/spoken/plain_text.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr std::size_t kLongestClause = 400;
constexpr std::size_t kLongestSentence = 600;  // It ends with the clause that passes this.

char plain_mark(std::string_view marks) {
  constexpr auto kOthers = std::to_array<std::pair<std::string_view, char>>({{"。", '.'},
                                                                             {"…", '.'},
                                                                             {"।", '.'},
                                                                             {"？", '?'},
                                                                             {"؟", '?'},
                                                                             {"！", '!'},
                                                                             {"，", ','},
                                                                             {"、", ','},
                                                                             {"،", ','},
                                                                             {"；", ';'},
                                                                             {"—", ';'},
                                                                             {"：", ':'}});
  for (const auto& [written, plain] : kOthers) {
    if (marks.starts_with(written)) return plain;
  }
  return marks.empty() ? '\0' : marks.front();
}

void add_clause(Clause clause, std::vector<Clause>& clauses) {
  while (clause.text.size() > kLongestClause) {
    std::size_t end = clause.text.rfind(' ', kLongestClause - 1) + 1;
    if (end == 0) end = kLongestClause;
    while ((clause.text[end] & 0xC0) == 0x80) --end;
    clauses.push_back({clause.text.substr(0, end)});
    clause.text.remove_prefix(end);
  }
  if (!clause.text.empty()) clauses.push_back(clause);
}

}  // namespace

std::vector<Clause> clauses_of(std::string_view text) {
  // A full stop ends nothing after a title or an initial, or before a small letter.
  static const Pattern kEnd(
      R"((?:((?<!\bMr|\bMs|\bDr|\bSt|\bMrs|\bProf|\b[A-HJ-Z]|\.)\.++(?!\s++\p{Ll})|(?<![?!,;:])[?!,;:]++)["'”’)\]*]{0,4}+(?:\s++|\z))"
      R"(|([。…।？؟！，、،；—：]++)[”’」』]?+\s*+|\n\s*+))");
  std::vector<Clause> clauses;
  const char* start = text.data();
  kEnd.replace(text, [&](Groups end) {
    const char mark = plain_mark(end[1].empty() ? end[2] : end[1]);
    const char* next = end[0].data() + end[0].size();
    const bool ends_sentence = mark == '.' || mark == '?' || mark == '!' || end[0].find('\n') != std::string_view::npos;
    add_clause({{std::exchange(start, next), next}, mark, ends_sentence}, clauses);
    return "";
  });
  add_clause({{start, text.data() + text.size()}}, clauses);
  return clauses;
}

std::vector<std::string> spoken_sentences(std::string_view text) {
  if (std::ssize(text) > kMaxSpokenBytes) fail("the text is longer than {} bytes; speak it in parts", kMaxSpokenBytes);
  expect_utf8(text, "the text");
  // Emphasis, headings, bullets and emoji would be read out by name. A line that was only wrapped runs on.
  static const Pattern kSilent(
      R"((?<![0-9] |[0-9])\*++|\*++(?! ?[0-9])|`|(?m:^ ?[#-]{1,6}+ )|[\x{1F000}-\x{1FAFF}\x{2600}-\x{27BF}]|(\n(?= ?\p{Ll})))");
  const std::string plain = kSilent.replace(plain_text(text), [](Groups found) { return found[1].empty() ? "" : " "; });
  std::vector<std::string> sentences;
  std::string sentence;
  const auto end_sentence = [&] {
    if (has_words(sentence)) sentences.push_back(on_one_line(sentence));
    sentence.clear();
  };
  for (const Clause& clause : clauses_of(plain)) {
    sentence += clause.text;
    if (clause.ends_sentence || sentence.size() > kLongestSentence) end_sentence();
  }
  end_sentence();
  if (sentences.empty()) fail<UsageError>("the text has nothing to say: it holds no words or numbers");
  return sentences;
}

std::size_t finished_length(std::string_view text, bool by_clause) {
  std::size_t length = 0;
  std::size_t finished = 0;
  for (const Clause& clause : clauses_of(text)) {
    length += clause.text.size();
    // Only what follows a clause shows that it has ended.
    if (length < text.size() && (by_clause || clause.ends_sentence || length - finished > kLongestSentence))
      finished = length;
  }
  return finished;
}

bool has_words(std::string_view text) {
  static const Pattern kWord(R"([\p{L}\p{Nd}])");
  return kWord.occurs_in(text);
}

}  // namespace gloam
