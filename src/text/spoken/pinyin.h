// Inline pinyin, which settles the reading of a character. GLM-TTS takes a syllable as the tokens of its initial and of
// its toned final, such as <|H|><|ANG2|>.
#pragma once

#include <string>
#include <string_view>

namespace gloam {

// Turns 行{hang2}, 行(háng) and <|H|><|ANG2|> into one private-use character each, which no later rule touches.
// Throws for braces after a character that hold no syllable.
std::string hide_pinyin(std::string_view text);

// Turns those characters into the tokens' spellings.
std::string spell_pinyin(std::string_view text);

}  // namespace gloam
