#include "text/jinja/spelling.h"

#include <utf8proc.h>

#include <cmath>

namespace gloam::jinja {
namespace {

void add(Text& out, std::string_view bytes) { append(out, foreign_text(bytes)); }

// fmt turns to an exponent where Python does.
std::string number_spelling(const Value& value) {
  if (value.is_whole()) return std::to_string(value.whole());
  const std::string digits = fmt::format("{}", value.number());
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

bool is_printable(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  return character == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

// `escape` spells a character, or gives nothing for one that stands as it is.
template <class Escape>
void add_quoted(Text& out, const Text& text, char32_t quote, const Escape& escape) {
  Budget::take(text.size() * sizeof(char32_t));
  out += quote;
  for (const char32_t marked : text) {
    const char32_t character = unmarked(marked);
    if (character == quote || character == '\\') out += '\\';
    if (const std::size_t at = std::u32string_view(U"\n\r\t").find(character); at != Text::npos) {
      add(out, std::string{'\\', "nrt"[at]});
    } else if (const std::string escaped = escape(static_cast<std::uint32_t>(character)); !escaped.empty()) {
      add(out, escaped);
    } else {
      out += marked;
    }
  }
  out += quote;
}

void add_repr(Text& out, const Value& value) {
  Budget::step();
  if (const Text* text = value.as<Text>()) {
    const bool doubles = text->find('\'') != Text::npos && text->find('"') == Text::npos;
    return add_quoted(out, *text, doubles ? '"' : '\'', [](std::uint32_t code) {
      if (is_printable(code)) return std::string();
      return code < 0x100     ? fmt::format("\\x{:02x}", code)
             : code < 0x10000 ? fmt::format("\\u{:04x}", code)
                              : fmt::format("\\U{:08x}", code);
    });
  }
  if (const List* items = value.as<List>()) {
    add(out, value.is_tuple() ? "(" : "[");
    for (const Value& item : *items) add(out, &item == items->data() ? "" : ", "), add_repr(out, item);
    return add(out, !value.is_tuple() ? "]" : items->size() == 1 ? ",)" : ")");
  }
  if (const Dict* members = value.as<Dict>()) {
    add(out, "{");
    for (const auto& member : *members) {
      add(out, &member == members->data() ? "" : ", ");
      add_repr(out, member.first);
      add(out, ": ");
      add_repr(out, member.second);
    }
    return add(out, "}");
  }
  if (const bool* truth = value.as<bool>()) return add(out, *truth ? "True" : "False");
  add(out, value.is_none() ? "None" : value.is_defined() ? number_spelling(value) : "Undefined");
}

std::string json_escape(std::uint32_t code, bool ensures_ascii) {
  if (code == '\b' || code == '\f') return code == '\b' ? "\\b" : "\\f";
  if (code >= ' ' && (code < 0x7F || !ensures_ascii)) return "";
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

void add_json(Text& out, const Value& value, const JsonStyle& style, Index depth) {
  Budget::step();
  if (const Text* text = value.as<Text>())
    return add_quoted(out, *text, '"', [&](std::uint32_t code) { return json_escape(code, style.ensures_ascii); });
  if (const bool* truth = value.as<bool>()) return add(out, *truth ? "true" : "false");
  const bool is_dict = value.as<Dict>() != nullptr;
  if (!is_dict && value.as<List>() == nullptr) return add(out, value.is_none() ? "null" : number_spelling(value));

  const auto break_line = [&](Index level) {
    if (style.indent && value.length() > 0) add(out, "\n" + std::string(level * *style.indent, ' '));
  };
  List items = value.items();
  if (is_dict && style.sorts_keys) std::ranges::stable_sort(items, std::less<>());
  add(out, is_dict ? "{" : "[");
  for (const Value& item : items) {
    if (&item != items.data()) append(out, style.between_items);
    break_line(depth + 1);
    if (is_dict) add_json(out, spelled(item), style, 0), append(out, style.after_key);
    add_json(out, is_dict ? value.at(item) : item, style, depth + 1);
  }
  break_line(depth);
  add(out, is_dict ? "}" : "]");
}

}  // namespace

Text spelled(const Value& value) {
  if (const Text* text = value.as<Text>()) return Budget::scan(text->size()), *text;
  Text out;
  if (value.is_defined()) add_repr(out, value);
  return out;
}

Text as_json(const Value& value, const JsonStyle& style) {
  Text out;
  add_json(out, value, style, 0);
  return out;
}

}  // namespace gloam::jinja
