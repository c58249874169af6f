#include "text/chat/history.h"

#include "base/error.h"
#include "base/json_shape.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr Index kMostArgumentValues = 250'000;  // Of all the calls. As a tree, each takes some hundred bytes.

Index values_in(const ToolJson& json) {
  Index count = 1;
  if (!json.is_structured()) return count;
  for (const ToolJson& member : json) count += values_in(member);
  return count;
}

void add_paragraph(std::string& text, std::string_view more, std::string_view gap = "\n\n") {
  text.append(text.empty() || more.empty() ? "" : gap).append(more);
}

}  // namespace

std::vector<Message> with_sound_arguments(std::span<const Message> messages) {
  std::vector<Message> sound(messages.begin(), messages.end());
  Index values_left = kMostArgumentValues;
  for (Message& message : sound) {
    for (auto& [name, arguments] : message.tool_calls) {
      if (trim(arguments).empty()) arguments = "{}";
      if (!fault_in_json(arguments, kMaxJsonValues, values_left).empty() && fault_in_json(arguments).empty())
        fail<UsageError>("the arguments of the earlier tool calls have more than {} values", kMostArgumentValues);
      if (!trim(arguments).starts_with('{') || !fault_in_tool_json(arguments).empty())
        arguments = ToolJson{{"malformed_arguments", repair_utf8(arguments)}}.dump();
      values_left -= values_in(ToolJson::parse(arguments));
    }
  }
  return sound;
}

std::vector<Message> with_tools_as_text(std::vector<Message> messages, const ToolJson& tools) {
  const CallSyntax& general = call_syntaxes().front();
  std::vector<Message> plain;
  for (bool follows_result = false; Message& message : messages) {
    for (const ToolCall& call : std::exchange(message.tool_calls, {}))
      add_paragraph(message.content, general.spell(call), "\n");
    const bool is_result = message.role == "tool";
    if (is_result) message = {"user", "<tool_response>\n" + message.content + "\n</tool_response>"};
    is_result&& follows_result ? add_paragraph(plain.back().content, message.content, "\n")
                               : plain.push_back(std::move(message));
    follows_result = is_result;
  }
  if (tools.empty()) return plain;
  std::string notice = "You can call these tools:";
  for (const ToolJson& tool : tools) add_paragraph(notice, spaced_json(function_of(tool)), "\n");
  add_paragraph(notice, "To call one, write:\n" + general.spell({"NAME", R"({"PARAMETER": "VALUE"})"}));
  add_paragraph(notice, "Its result will come back in <tool_response> tags. If you need no tool, just answer.");
  if (plain.empty() || plain[0].role != "system") plain.insert(plain.begin(), {"system"});
  add_paragraph(plain[0].content, notice);
  return plain;
}

std::vector<Message> in_strict_turns(const std::vector<Message>& messages) {
  std::vector<Message> turns;
  for (Message message : messages) {
    if (message.role == "system" && !turns.empty() && turns.back().role != "system") message.role = "user";
    const bool joins = !turns.empty() && turns.back().role == message.role && message.role != "tool" &&
                       turns.back().tool_calls.empty() && message.tool_calls.empty();
    joins ? add_paragraph(turns.back().content, message.content) : turns.push_back(std::move(message));
  }
  return turns;
}

}  // namespace gloam
