// From text as people write it to the pieces that GLM-TTS reads, one at a time.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/types.h"
#include "base/watcher.h"

namespace gloam {

inline constexpr Index kMaxSpokenBytes = 20'000'000;

// Lower case, with numbers and symbols spelled out, and pinyin as its tokens. Each ends a sentence, and is some 5 to
// 20 s of speech. Throws if there is nothing to say, and warns of text that is neither English nor Chinese.
std::vector<std::string> spoken_pieces(std::string_view text, Watcher& watcher);

// The same, in one piece.
std::string spoken_form(std::string_view text);

// The words of spoken_form(); a Chinese character is one.
std::vector<std::string> spoken_words(std::string_view text);

// False for English that only quotes a little Chinese.
bool is_chinese(std::string_view text);

// About how long a word takes, in Chinese characters.
double spoken_length(std::string_view word);

}  // namespace gloam
