#include "text/chat/call_reader.h"

#include <algorithm>

namespace gloam {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

bool is_space(char byte) { return kSpaces.find(byte) != std::string_view::npos; }

// Takes `mark` off the front, with any white space before each of its bytes. Of that behind it, only the mark's own.
bool take_mark(std::string_view& text, std::string_view mark) {
  std::string_view rest = text;
  for (const char byte : mark) {
    while (!is_space(byte) && !rest.empty() && is_space(rest[0])) rest.remove_prefix(1);
    if (rest.starts_with(byte)) {
      rest.remove_prefix(1);
    } else if (!is_space(byte)) {
      return false;
    }
  }
  text = rest;
  return true;
}

// Of a text such as "</arg_key><arg_value>", the first tag.
std::string_view first_mark_of(std::string_view marks) {
  return marks.substr(0, static_cast<unsigned char>(marks[0]) >= kFirstTagByte ? 1 : marks.find('>') + 1);
}

// Takes and returns what comes before `mark`, or all that is left.
std::string_view take_until(std::string_view& text, std::string_view mark) {
  const std::string_view taken = text.substr(0, text.find(without_space(mark)));
  text.remove_prefix(taken.size());
  return taken;
}

std::optional<ToolCall> read_pairs(std::string_view text, const CallSyntax& syntax, const CallSyntax::Pairs& pairs,
                                   const ToolJson& tools) {
  if (!take_mark(text, syntax.before_name)) return std::nullopt;
  const bool name_has_end = !without_space(syntax.after_name).empty();
  const std::string name(without_space(take_until(text, name_has_end ? syntax.after_name : pairs.before_key)));
  if (name.empty() || name != spell_tags(name) || !take_mark(text, syntax.after_name)) return std::nullopt;
  ToolJson arguments = ToolJson::object();
  while (take_mark(text, pairs.before_key) && arguments.size() < kMaxOrderedKeys) {
    const std::string key = spell_tags(without_space(take_until(text, first_mark_of(pairs.after_key))));
    if (!take_mark(text, pairs.after_key)) return std::nullopt;
    std::string_view value = take_until(text, pairs.after_value);
    if (pairs.after_value.starts_with('\n') && value.ends_with('\n')) value.remove_suffix(1);
    if (!take_mark(text, pairs.after_value)) return std::nullopt;
    arguments[key] = typed_argument(tools, name, key, spell_tags(value));
  }
  if (!take_mark(text, syntax.before_closing) || !without_space(text).empty()) return std::nullopt;
  return ToolCall{name, spaced_json(arguments)};
}

ToolJson json_in(std::string_view text) {
  const std::string spelled = spell_tags(text);
  return fault_in_tool_json(spelled).empty() ? ToolJson::parse(spelled) : ToolJson();
}

}  // namespace

std::string_view without_space(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::optional<ToolCall> read_call(std::string_view text, const CallSyntax& syntax, const ToolJson& tools) {
  if (syntax.pairs) return read_pairs(text, syntax, *syntax.pairs, tools);
  ToolJson name;
  ToolJson arguments;
  if (syntax.before_name.empty()) {
    const std::size_t end = std::min(text.find_first_of(kSpaces), text.size());
    name = spell_tags(text.substr(0, end));
    arguments = json_in(text.substr(end));
  } else {
    const ToolJson whole = json_in(text);
    name = member(whole, "name");
    arguments = member(whole, whole.contains("parameters") ? "parameters" : "arguments");
    if (arguments.is_null()) arguments = ToolJson::object();
    if (arguments.is_string()) arguments = json_in(arguments.get<std::string>());
  }
  if (!name.is_string() || !arguments.is_object()) return std::nullopt;
  return ToolCall{name.get<std::string>(), spaced_json(arguments)};
}

}  // namespace gloam
