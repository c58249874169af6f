// UTF-8 text, as it comes from people and from models.
#pragma once

#include <string>
#include <string_view>

#include "base/types.h"

namespace gloam {

// Removes and returns the first character. A byte that starts none gives -1.
std::int32_t take_character(std::string_view& text);

std::string utf8_of(std::int32_t character);

// Throws, naming `what`, unless the text is UTF-8.
void expect_utf8(std::string_view text, std::string_view what);

std::string to_nfc(std::string_view text);
std::string to_nfd(std::string_view text);
std::string to_lower(std::string_view text);

std::string_view trim(std::string_view text);

// Trimmed, with no terminal colour codes, and with each run of white space and control characters made one space.
std::string on_one_line(std::string_view text);

// In columns: two for a Chinese character, none for an accent.
Index display_width(std::string_view text);

// True for the scripts that are written without spaces, and may be broken between any two characters.
bool is_unspaced(std::int32_t character);

// Turns a stream of bytes into text. A character can span tokens, so an unfinished one is held back; bytes that can
// be no character become U+FFFD.
class Utf8Stream {
 public:
  std::string add(std::string_view bytes);
  std::string finish();

 private:
  std::string held_;
};

// The same, all at once.
std::string repair_utf8(std::string_view bytes);

}  // namespace gloam
