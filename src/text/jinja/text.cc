#include "text/jinja/text.h"

#include <utf8proc.h>

#include "text/unicode.h"

namespace gloam::jinja {
namespace {

constexpr char32_t kReplacementCharacter = 0xFFFD;

Text decoded(std::string_view bytes, char32_t mark) {
  Text text;
  while (!bytes.empty()) {
    const std::int32_t character = take_character(bytes);
    text += static_cast<char32_t>((character < 0 ? kReplacementCharacter : character) | mark);
  }
  return text;
}

Text mapped(TextView text, utf8proc_int32_t (*change)(utf8proc_int32_t)) {
  Text changed(text);
  for (char32_t& character : changed)
    character = change(static_cast<utf8proc_int32_t>(unmarked(character))) | (character & kOwnMark);
  return changed;
}

bool is_stripped(char32_t character, const Text* characters) {
  return characters != nullptr ? characters->find(character) != Text::npos : is_space(character);
}

}  // namespace

Text foreign_text(std::string_view bytes) { return decoded(bytes, 0); }
Text own_text(std::string_view bytes) { return decoded(bytes, kOwnMark); }

std::string bytes_in(TextView text) {
  std::string bytes;
  for (const char32_t marked : text) {
    const auto character = static_cast<std::int32_t>(unmarked(marked));
    character < 0x80 ? bytes += static_cast<char>(character) : bytes += utf8_of(character);
  }
  return bytes;
}

bool is_space(char32_t character) {
  const utf8proc_property_t& property = *utf8proc_get_property(static_cast<utf8proc_int32_t>(unmarked(character)));
  return property.category == UTF8PROC_CATEGORY_ZS || property.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_B || property.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

TextView lstrip(TextView text, const Text* characters) {
  while (!text.empty() && is_stripped(text.front(), characters)) text.remove_prefix(1);
  return text;
}

TextView rstrip(TextView text, const Text* characters) {
  while (!text.empty() && is_stripped(text.back(), characters)) text.remove_suffix(1);
  return text;
}

Text upper(TextView text) { return mapped(text, utf8proc_toupper); }
Text lower(TextView text) { return mapped(text, utf8proc_tolower); }

}  // namespace gloam::jinja
