#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/error.h"

namespace gloam {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

const utf8proc_uint8_t* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool is_space(std::int32_t character) {
  if (character < 0) return false;
  const utf8proc_category_t category = utf8proc_category(character);
  return (character >= '\t' && character <= '\r') || character == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

// True if more bytes could make these few a character. Every valid start goes on with one of the two fillers.
bool is_unfinished(std::string_view bytes) {
  return bytes.size() < 4 && std::ranges::any_of(
                                 std::array{'\x80', '\xA0'},
                                 [&](char filler) {
                                   const std::string completed = std::string(bytes) + std::string(3, filler);
                                   std::string_view rest = completed;
                                   return take_character(rest) >= 0 && rest.size() < 3;
                                 });
}

// Removes one such as ESC [ 1 ; 32 m, if the text starts with it.
bool take_colour_code(std::string_view& text) {
  if (!text.starts_with("\x1B[")) return false;
  const std::size_t end = text.find_first_not_of("0123456789;", 2);
  if (end == std::string_view::npos || (text[end] != 'm' && text[end] != 'K'))
    return false;  // grep ends each with a K.
  text.remove_prefix(end + 1);
  return true;
}

int combining_class(std::int32_t character) { return utf8proc_get_property(character)->combining_class; }

// The canonical decomposition. utf8proc_map() would order the marks by swapping neighbours, in quadratic time.
std::vector<std::int32_t> decompose(std::string_view text) {
  std::vector<std::int32_t> characters;
  while (!text.empty()) {
    std::array<std::int32_t, 8> parts{};  // No character has more than four.
    const Index count =
        utf8proc_decompose_char(take_character(text), parts.data(), std::ssize(parts), UTF8PROC_DECOMPOSE, nullptr);
    if (count < 0 || count > std::ssize(parts)) fail("cannot normalise the text: it is not UTF-8");
    characters.insert(characters.end(), parts.begin(), parts.begin() + count);
  }
  const auto is_mark = [](std::int32_t character) { return combining_class(character) != 0; };
  for (auto end = characters.begin(); end != characters.end();) {
    const auto marks = std::find_if(end, characters.end(), is_mark);
    end = std::find_if_not(marks, characters.end(), is_mark);
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, combining_class);
  }
  return characters;
}

std::string encode(const std::vector<std::int32_t>& characters) {
  std::string text;
  for (const std::int32_t character : characters) text += utf8_of(character);
  return text;
}

}  // namespace

std::int32_t take_character(std::string_view& text) {
  std::int32_t character = -1;
  const Index size = utf8proc_iterate(unsigned_bytes(text), std::ssize(text), &character);
  text.remove_prefix(std::max<Index>(size, 1));
  return character;
}

std::string utf8_of(std::int32_t character) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(character, bytes.data())};
}

void expect_utf8(std::string_view text, std::string_view what) {
  for (std::string_view rest = text; !rest.empty();) {
    if (take_character(rest) < 0)
      fail("{} is not UTF-8 (see byte {}); save it as UTF-8", what, text.size() - rest.size());
  }
}

std::string to_nfc(std::string_view text) {
  std::vector<std::int32_t> characters = decompose(text);
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  characters.resize(utf8proc_normalize_utf32(characters.data(), std::ssize(characters), options));
  return encode(characters);
}

std::string to_nfd(std::string_view text) { return encode(decompose(text)); }

std::string to_lower(std::string_view text) {
  std::string lower;
  while (!text.empty()) lower += utf8_of(utf8proc_tolower(take_character(text)));
  return lower;
}

std::string_view trim(std::string_view text) {
  std::size_t begin = text.size();
  std::size_t end = text.size();
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t at = text.size() - rest.size();
    if (is_space(take_character(rest))) continue;
    begin = std::min(begin, at);
    end = text.size() - rest.size();
  }
  return text.substr(begin, end - begin);
}

std::string on_one_line(std::string_view text) {
  std::string line;
  bool gap = false;
  while (!text.empty()) {
    if (take_colour_code(text)) continue;
    const std::int32_t character = take_character(text);
    if (character < 0 || is_space(character) || utf8proc_category(character) == UTF8PROC_CATEGORY_CC) {
      gap = !line.empty();
    } else {
      if (std::exchange(gap, false)) line += ' ';
      line += utf8_of(character);
    }
  }
  return line;
}

Index display_width(std::string_view text) {
  Index width = 0;
  while (!text.empty()) width += utf8proc_charwidth(take_character(text));
  return width;
}

bool is_unspaced(std::int32_t character) {
  const auto within = [&](std::int32_t first, std::int32_t last) { return character >= first && character <= last; };
  return within(0x2E80, 0x9FFF) || within(0xF900, 0xFAFF) || within(0xFF00, 0xFF9F) || within(0x20000, 0x3FFFF);
}

std::string Utf8Stream::add(std::string_view bytes) {
  held_ += bytes;
  std::string text;
  std::string_view rest = held_;
  while (!rest.empty() && !is_unfinished(rest)) {
    std::string_view after = rest;
    if (const std::int32_t character = take_character(after); character >= 0) {
      text += utf8_of(character);
      rest = after;
      continue;
    }
    // One mark stands for the whole of a character that was broken off.
    std::size_t broken = 1;
    while (broken < rest.size() && is_unfinished(rest.substr(0, broken + 1))) ++broken;
    text += kReplacement;
    rest.remove_prefix(broken);
  }
  held_.erase(0, held_.size() - rest.size());
  return text;
}

std::string Utf8Stream::finish() { return std::string(std::exchange(held_, "").empty() ? "" : kReplacement); }

std::string repair_utf8(std::string_view bytes) {
  Utf8Stream stream;
  const std::string text = stream.add(bytes);
  return text + stream.finish();
}

}  // namespace gloam
