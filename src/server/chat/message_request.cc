// The body of Anthropic's /v1/messages.
#include "server/chat/common_parameters.h"
#include "server/chat/message_writer.h"

namespace gloam::server {
namespace {

// Claude Code starts with a block that differs in every request, which would keep any prefix from being reused.
std::string system_text(const Json& system) {
  if (!system.is_array()) return system.string_or("");
  std::string text;
  for (const Json& block : system.items()) {
    const std::string part = block["text"].string();
    if (!part.starts_with("x-anthropic-billing-header:")) text += (text.empty() ? "" : "\n\n") + part;
  }
  return text;
}

void add_message(const Json& given, const ToolJson& ordered, History& history, Watcher& watcher) {
  const std::string role = choice_of(given["role"], {"system", "user", "assistant"});
  const Json content = given["content"];
  std::string text = content.is_array() ? "" : content.string();
  for (std::size_t index = 0; const Json& block : content.is_array() ? content.items() : std::vector<Json>()) {
    const std::string type = block["type"].string();
    if (type == "text") {
      text += (text.empty() ? "" : "\n\n") + block["text"].string();
    } else if (type == "thinking") {
      history.answer().reasoning = block["thinking"].string();
    } else if (type == "tool_use") {
      history.add_call(block["id"].string_or(""),
                       {block["name"].string(), member(ordered["content"][index], "input").dump()});
    } else if (type == "tool_result") {
      const std::string result = text_of(block["content"], "\n", /*is_from_tool=*/true, watcher);
      history.add_result(block["tool_use_id"].string_or(""),
                         (block["is_error"].boolean_or(false) ? "Error: " : "") + result);
    } else if (type == "image" || type == "document") {
      block["type"].reject(fmt::format("is {:?}, but this model takes only text", type));
    } else if (type != "redacted_thinking") {
      watcher.warn(fmt::format("left out a block of type {:.60}", type));
    }
    ++index;
  }
  if (role == "assistant") return void(history.answer().content += text);
  if (!text.empty() || !content.is_array()) history.add({role, text});
}

void read_tools(Parameters& given, ChatOptions& options, Watcher& watcher) {
  using enum ToolChoice::Mode;
  ToolJson tools = ToolJson::array();
  for (std::size_t index = 0; const Json& tool : given["tools"].items()) {
    const ToolJson& ordered = given.ordered("tools")[index++];
    const std::string name = tool["name"].string();
    tool["input_schema"] ? tools.push_back(function_tool(name, ordered, ordered["input_schema"]))
                         : watcher.warn(fmt::format("left out the tool {:.60}, which gloam cannot run", name));
  }
  options.settings.tools = tools.dump();
  const Json choice = given["tool_choice"];
  if (!choice) return;
  const auto mode = std::array{kAuto, kNone, kRequired, kNamed}.at(
      option::choice_among(choice["type"], {"auto", "none", "any", "tool"}));
  options.tool_choice = {mode, mode == kNamed ? choice["name"].string() : ""};
  options.parallel_tool_calls = !choice["disable_parallel_tool_use"].boolean_or(false);
}

}  // namespace

Exchange read_message(std::string_view body, const Served& served) {
  Parameters given(body, {"model", "metadata", "context_management", "cache_control", "service_tier", "betas",
                          "inference_geo", "speed"});
  ChatOptions options;
  given.read(options_of(options.completion));
  read_sampling(given, options.completion);
  read_reasoning(given, options.settings);
  // Anthropic's models think only when asked to, and clients take the first block for the text.
  if (!given["thinking"] && !options.settings.effort) options.settings.effort = Effort::kNone;
  read_tools(given, options, served.channel);
  if (const Json format = given["output_config"]["format"].otherwise(given["output_format"])) {
    const ToolJson& nested = member(given.ordered("output_config"), "format");
    read_format(format["type"], nested.is_null() ? given.ordered("output_format") : nested, options);
    options.schema_is_strict = true;
  }
  History history;
  if (const std::string system = system_text(given["system"]); !system.empty()) history.add({"system", system});
  const std::vector<Json> messages = given["messages"].items();
  for (std::size_t index = 0; index < messages.size(); ++index)
    add_message(messages[index], given.ordered("messages")[index], history, served.channel);
  if (messages.empty()) given["messages"].reject("should hold at least one message");
  if (messages.back()["role"].string() == "assistant")
    served.channel.warn("gloam does not continue the last message, but answers after it");
  const bool streams = given["stream"].boolean_or(false);
  given.warn_of_unknown(served.channel);

  ChatRequest request = history.assemble(served, options, given["messages"]);
  const auto writer = std::make_shared<MessageWriter>(std::ssize(request.prompt), streams, served);
  return {std::move(request), 1, streams, writer};
}

}  // namespace gloam::server
