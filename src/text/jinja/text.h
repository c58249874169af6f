// Strings as a template handles them: whole characters, each of which remembers whether the template wrote it.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.h"

namespace gloam::jinja {

// Set on a character of the template's own. Only those may spell a control token.
inline constexpr char32_t kOwnMark = 1U << 24;

constexpr char32_t unmarked(char32_t character) { return character & ~kOwnMark; }

// The mark travels with its character, and no comparison sees it.
struct MarkBlind : std::char_traits<char32_t> {
  static constexpr bool eq(char32_t a, char32_t b) { return unmarked(a) == unmarked(b); }
  static constexpr bool lt(char32_t a, char32_t b) { return unmarked(a) < unmarked(b); }
  static constexpr int compare(const char32_t* a, const char32_t* b, std::size_t count) {
    const auto [left, right] = std::mismatch(a, a + count, b, eq);
    return left == a + count ? 0 : lt(*left, *right) ? -1 : 1;
  }
  static constexpr const char32_t* find(const char32_t* text, std::size_t count, char32_t wanted) {
    const char32_t* found = std::find_if(text, text + count, [&](char32_t each) { return eq(each, wanted); });
    return found == text + count ? nullptr : found;
  }
};

using Text = std::basic_string<char32_t, MarkBlind>;
using TextView = std::basic_string_view<char32_t, MarkBlind>;

// From UTF-8: text that comes from outside, and text of the template's own.
Text foreign_text(std::string_view bytes);
Text own_text(std::string_view bytes);

std::string bytes_in(TextView text);

// These follow Python's methods of the same names. Without `characters`, they strip white space.
bool is_space(char32_t character);
TextView lstrip(TextView text, const Text* characters = nullptr);
TextView rstrip(TextView text, const Text* characters = nullptr);
Text upper(TextView text);
Text lower(TextView text);

}  // namespace gloam::jinja
