#include "text/glm_format.h"

#include <algorithm>

#include "base/error.h"
#include "text/tools.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr std::string_view kThink = "<think>";
constexpr std::string_view kThinkEnd = "</think>";

class GlmRenderer {
 public:
  GlmRenderer(GlmRelease release, const ChatSettings& settings)
      : release_(release), settings_(settings), effort_(settings.effort.value_or(Effort::kMax)) {}

  Prompt render(std::span<const Message> messages) {
    const bool thinks = effort_ != Effort::kNone || release_ == GlmRelease::k53;
    prompt_.control("[gMASK]").control("<sop>");
    if (thinks && release_ != GlmRelease::k47)
      prompt_.control("<|system|>").text("Reasoning Effort: ").text(effort_name());
    if (const ToolJson tools = parse_tools(settings_.tools); !tools.empty()) list_tools(tools);
    const auto is_question = [](const Message& message) { return message.role == "user"; };
    const auto current_turn = std::find_if(messages.rbegin(), messages.rend(), is_question).base();
    const bool keeps_all = settings_.keeps_reasoning.value_or(release_ == GlmRelease::k53);
    for (auto message = messages.begin(); message != messages.end(); ++message) {
      if (message->role == "assistant") {
        add_answer(*message, keeps_all || message >= current_turn);
      } else if (message->role == "tool") {
        if (message == messages.begin() || std::prev(message)->role != "tool") prompt_.control("<|observation|>");
        tagged("tool_response", message->content);
      } else {
        prompt_.control(is_question(*message) ? "<|user|>" : "<|system|>").text(message->content);
      }
    }
    prompt_.control("<|assistant|>");
    thinks ? void(prompt_.control(kThink)) : add_reasoning("");
    return prompt_;
  }

 private:
  std::string_view effort_name() const {
    if (effort_ == Effort::kMax) return "Max";
    // GLM-5.2's own template would take "low" for its maximum.
    return effort_ == Effort::kHigh || release_ == GlmRelease::k52 ? "High" : "Low";
  }

  void tagged(std::string_view tag, std::string_view text) {
    prompt_.control(fmt::format("<{}>", tag)).text(text).control(fmt::format("</{}>", tag));
  }

  void add_argument(std::string_view key, std::string_view value) {
    tagged("arg_key", key);
    tagged("arg_value", value);
  }

  void list_tools(const ToolJson& tools) {
    prompt_.control("<|system|>")
        .text(
            "\n# Tools\n\nYou may call one or more functions to assist with the user query.\n\n"
            "You are provided with function signatures within <tools></tools> XML tags:\n<tools>\n");
    for (ToolJson tool : tools) {
      if (release_ != GlmRelease::k47) {
        tool = ToolJson(function_of(tool));
        if (tool.contains("defer_loading") && tool["defer_loading"] == true) continue;
        tool.erase("defer_loading");
        tool.erase("strict");
      }
      prompt_.text(spaced_json(tool)).text("\n");
    }
    prompt_.text(
        "</tools>\n\nFor each function call, output the function name and arguments within the following XML "
        "format:\n");
    prompt_.control("<tool_call>").text("{function-name}");
    add_argument("{arg-key-1}", "{arg-value-1}");
    add_argument("{arg-key-2}", "{arg-value-2}");
    prompt_.text("...").control("</tool_call>");
  }

  void add_reasoning(std::string_view reasoning) {
    if (release_ != GlmRelease::k47) return tagged("think", reasoning);
    reasoning.empty() ? void(prompt_.control(kThinkEnd)) : tagged("think", trim(reasoning));
  }

  void add_answer(const Message& message, bool keeps_reasoning) {
    std::string_view content = message.content;
    std::string_view reasoning = message.reasoning ? std::string_view(*message.reasoning) : "";
    // Clients that know nothing of reasoning send it back inside the content.
    if (const std::size_t end = content.find(kThinkEnd); !message.reasoning && end != std::string_view::npos) {
      reasoning = content.substr(0, end);
      if (const std::size_t start = reasoning.rfind(kThink); start != std::string_view::npos)
        reasoning.remove_prefix(start + kThink.size());
      if (release_ == GlmRelease::k47 && reasoning.find_first_not_of('\n') == std::string_view::npos) reasoning = "";
      content.remove_prefix(content.rfind(kThinkEnd) + kThinkEnd.size());
    }
    prompt_.control("<|assistant|>");
    add_reasoning(keeps_reasoning ? reasoning : "");
    prompt_.text(trim(content));
    for (const ToolCall& call : message.tool_calls) {
      prompt_.control("<tool_call>").text(call.name);
      const ToolJson arguments = parse_tool_json(call.arguments, "a tool call's arguments");
      if (!arguments.is_object()) fail("the arguments of a call to {:?} should be a JSON object", call.name);
      for (const auto& [key, value] : arguments.items())
        add_argument(key, value.is_string() ? value.get<std::string>() : spaced_json(value));
      prompt_.control("</tool_call>");
    }
  }

  GlmRelease release_;
  const ChatSettings& settings_;
  Effort effort_;
  Prompt prompt_;
};

}  // namespace

Prompt render_glm(GlmRelease release, std::span<const Message> messages, const ChatSettings& settings) {
  return GlmRenderer(release, settings).render(messages);
}

}  // namespace gloam
