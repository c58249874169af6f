// The body of /v1/responses. Nothing is stored, so each request brings its whole conversation.
#include <algorithm>

#include "server/chat/common_parameters.h"
#include "server/chat/response_writer.h"

namespace gloam::server {
namespace {

// A model sees one flat list of functions. So a group's name leads its tools' names, and free text is one argument.
class ToolList {
 public:
  void add(const Json& tool, const ToolJson& ordered, const std::string& group, Watcher& watcher) {
    const std::string type = tool["type"].string();
    if (type == "namespace" && group.empty()) {
      for (std::size_t index = 0; const Json& inner : tool["tools"].items())
        add(inner, ordered["tools"][index++], tool["name"].string(), watcher);
      return;
    }
    if (type != "function" && type != "custom")
      return watcher.warn(fmt::format("left out the tool {:.60}, which gloam cannot run", type));
    const ToolOrigin origin{tool["name"].string(), group, type == "custom"};
    origins[flat_name(group, origin.name)] = origin;
    listed.push_back(function_tool(flat_name(group, origin.name), ordered,
                                   origin.is_custom ? free_text(tool["format"]) : member(ordered, "parameters")));
  }

  static std::string flat_name(const std::string& group, const std::string& name) {
    return group.empty() ? name : group + "." + name;
  }

  ToolJson listed = ToolJson::array();
  std::map<std::string, ToolOrigin> origins;

 private:
  static ToolJson free_text(const Json& format) {
    ToolJson input = {{"type", "string"}};
    if (format["definition"]) input["description"] = "It must follow this grammar:\n" + format["definition"].string();
    return {{"type", "object"}, {"properties", {{"input", input}}}, {"required", ToolJson::array({"input"})}};
  }
};

void add_item(const Json& item, History& history, Watcher& watcher) {
  const std::string type = item["type"].string_or("message");
  if (type == "message") {
    const std::string role = choice_of(item["role"], {"system", "developer", "user", "assistant"});
    const std::string text = text_of(item["content"], "\n", /*is_from_tool=*/false, watcher);
    role == "assistant" ? void(history.answer().content += text)
                        : history.add({role == "user" ? role : "system", text});
  } else if (type == "reasoning") {
    history.answer().reasoning =
        text_of(item["content"].items().empty() ? item["summary"] : item["content"], "\n", false, watcher);
  } else if (type == "function_call" || type == "custom_tool_call") {
    const std::string arguments =
        type == "function_call" ? item["arguments"].string_or("") : ToolJson{{"input", item["input"].string()}}.dump();
    history.add_call(item["call_id"].string_or(""),
                     {ToolList::flat_name(item["namespace"].string_or(""), item["name"].string()), arguments});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    history.add_result(item["call_id"].string_or(""), text_of(item["output"], "\n", /*is_from_tool=*/true, watcher));
  } else if (type == "item_reference") {
    item["type"].reject("refers to a stored item, but gloam stores none; send the item itself");
  } else {
    watcher.warn(fmt::format("left out an input item of type {:.60}", type));
  }
}

ToolChoice tool_choice_in(const Json& choice) {
  using enum ToolChoice::Mode;
  if (!choice) return {};
  if (choice.is_string())
    return {std::array{kAuto, kNone, kRequired}.at(option::choice_among(choice, {"auto", "none", "required"}))};
  if (choice_of(choice["type"], {"function", "custom", "allowed_tools"}) == "allowed_tools")
    return {choice_of(choice["mode"], {"auto", "required"}) == "auto" ? kAuto : kRequired};
  return {kNamed, choice["name"].string()};
}

bool is_allowed(const Json& tool, const Json& choice) {
  if (!choice || choice.is_string() || choice["type"].string() != "allowed_tools") return true;
  return std::ranges::any_of(choice["tools"].items(), [&](const Json& allowed) {
    return allowed["name"].string_or("") == tool["name"].string_or("");
  });
}

}  // namespace

Exchange read_response(std::string_view body, const Served& served) {
  Parameters given(
      body, {"model", "user", "metadata", "client_metadata", "include", "store", "service_tier", "safety_identifier",
             "stream_options", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "max_tool_calls"});
  given.refuse({"previous_response_id", "conversation", "prompt", "background"},
               "it stores nothing, so send the whole conversation as input");
  given.only("top_logprobs", "0");
  if (given["truncation"].string_or("") == "auto")
    served.channel.warn("gloam does not truncate; too long an input is an error");
  ChatOptions options;
  given.read(options_of(options.completion));
  read_sampling(given, options.completion);
  read_reasoning(given, options.settings);
  options.completion.max_tokens =
      given.integer("max_output_tokens", 1, kMostTokens).value_or(options.completion.max_tokens);
  options.parallel_tool_calls = given["parallel_tool_calls"].boolean_or(true);
  options.tool_choice = tool_choice_in(given["tool_choice"]);
  if (const Json format = given["text"]["format"])
    read_format(format["type"], given.ordered("text")["format"], options);
  ToolList tools;
  for (std::size_t index = 0; const Json& tool : given["tools"].items()) {
    if (is_allowed(tool, given["tool_choice"])) tools.add(tool, given.ordered("tools")[index], "", served.channel);
    ++index;
  }
  options.settings.tools = tools.listed.dump();

  History history;
  if (const std::string instructions = given["instructions"].string_or(""); !instructions.empty())
    history.add({"system", instructions});
  const Json input = given["input"];
  if (input.is_string()) history.add({"user", input.string()});
  for (const Json& item : input.is_string() ? std::vector<Json>() : input.items())
    add_item(item, history, served.channel);
  const bool streams = given["stream"].boolean_or(false);
  given.warn_of_unknown(served.channel);

  ChatRequest request = history.assemble(served, options, input);
  const ToolJson echoed = {{"tools", given["tools"] ? given.ordered("tools") : ToolJson::array()},
                           {"tool_choice", given["tool_choice"] ? given.ordered("tool_choice") : "auto"},
                           {"parallel_tool_calls", options.parallel_tool_calls}};
  return {std::move(request), 1, streams,
          std::make_shared<ResponseObjectWriter>(echoed, std::move(tools.origins), streams, served)};
}

}  // namespace gloam::server
