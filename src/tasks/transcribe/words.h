// A segment's text as words.
#pragma once

#include <span>

#include "tasks/transcribe/segment.h"

namespace gloam {

// Without times.
std::vector<Word> words_in(std::string_view text);

// The letters and digits, in lower case, which is all of a text that can be heard.
std::string audible_form(std::string_view text);

bool ends_sentence(std::string_view word);
bool ends_phrase(std::string_view word);

// Gives a segment words whose times are guessed from their lengths.
void estimate_word_times(Segment& segment);

void shift(Segment& segment, double seconds);

// Adds the text and words of the next segment.
void append(Segment& segment, const Segment& next);

// A segment of some of its words. Its tokens stay with the part that has the first.
Segment part_of(const Segment& segment, std::size_t first_word, std::size_t end_word);

}  // namespace gloam
