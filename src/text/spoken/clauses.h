// Text cut at its punctuation, in any language, for a voice that reads a clause or a sentence at a time.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gloam {

struct Clause {
  std::string_view text;  // With its punctuation, and the space after that.
  char mark = 0;          // One of .?!,;: if it ends in that, or in what another script has for it.
  bool ends_sentence = false;
};

// They add up to the text, and none is over 400 bytes.
std::vector<Clause> clauses_of(std::string_view text);

// Without markup or emoji, and none over 1,000 bytes. Throws if there is nothing to say.
std::vector<std::string> spoken_sentences(std::string_view text);

// Of a text that is still being written: how many bytes are sure to end a sentence or, if so asked, a clause.
std::size_t finished_length(std::string_view text, bool by_clause);

// False if it has neither a letter nor a digit.
bool has_words(std::string_view text);

}  // namespace gloam
