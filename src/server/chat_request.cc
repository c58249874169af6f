#include "server/chat_request.h"

#include <algorithm>

#include "server/parameters.h"
#include "text/tools.h"

namespace gloam::server {
namespace {

constexpr Index kMostAlternatives = 20;
constexpr std::size_t kMostStops = 16;
constexpr std::size_t kMostStopBytes = 1000;

// OpenAI's clients know this failure by its code.
template <class Assemble>
ChatRequest within_context(Index context, const char* param, const Assemble& assemble) try {
  return assemble();
} catch (const PromptTooLong& error) {
  throw ApiError(
      400,
      fmt::format("the prompt has at least {} tokens, but the maximum context length is {} tokens; shorten it",
                  error.least_tokens, context),
      param, "context_length_exceeded");
}

Tokens read_ids(const Json& list, const ChatModel& model) {
  Tokens ids;
  for (const Json& id : list.items()) ids.push_back(static_cast<TokenId>(id.integer(0, model.facts().vocabulary - 1)));
  return ids;
}

void read_common(Parameters& given, const CompletionOptions& options, CompletionRequest& request) {
  const auto is_long = [](const std::string& stop) { return stop.size() > kMostStopBytes; };
  if (options.stops.size() > kMostStops || std::ranges::any_of(options.stops, is_long))
    given["stop"].reject(fmt::format("may have at most {} strings of {} bytes", kMostStops, kMostStopBytes));
  request.streams = given["stream"].boolean_or(false);
  request.streams_usage = given["stream_options"]["include_usage"].boolean_or(false);
  given.only("n", "1");
  given.only("min_p", "0");
}

std::string text_of(const Json& content) {
  if (!content.is_array()) return content.string_or("");
  std::string text;
  for (const Json& part : content.items()) text += part[choice_of(part["type"], {"text", "refusal"})].string();
  return text;
}

// The format has no ids, so a run of results must come in the order of its calls.
std::vector<Json> in_order_of_calls(std::vector<Json> messages) {
  const auto is_result = [](const Json& message) { return message["role"].string() == "tool"; };
  for (auto caller = messages.begin(); caller != messages.end();) {
    std::map<std::string, std::size_t> places;
    for (const Json& call : (*caller)["tool_calls"].items()) places.emplace(call["id"].string_or(""), places.size());
    const auto first = std::next(caller);
    caller = std::find_if_not(first, messages.end(), is_result);
    std::ranges::stable_sort(first, caller, {}, [&](const Json& result) {
      return places.try_emplace(result["tool_call_id"].string_or(""), places.size()).first->second;
    });
  }
  return messages;
}

Message read_message(const Json& given, const ChatFormat& format) {
  const std::string role = choice_of(given["role"], {"system", "developer", "user", "assistant", "tool"});
  if (!given["content"] && role != "assistant") given["content"].reject("is missing");
  for (const char* key : {"function_call", "audio"}) {
    if (given[key]) given[key].reject("is not supported");
  }
  for (const char* key : {"prefix", "partial"}) {
    if (given[key].boolean_or(false)) given[key].reject("is not supported; /v1/completions continues a text");
  }
  Message message{role == "developer" ? "system" : role, text_of(given["content"])};
  // No format has a place for the speaker's name.
  if (const std::string name = given["name"].string_or(""); !name.empty() && role != "tool" && !message.content.empty())
    message.content = name + ": " + message.content;
  if (const Json reasoning = given["reasoning_content"].otherwise(given["reasoning"]))
    message.reasoning = reasoning.string();
  for (const Json& call : given["tool_calls"].items()) {
    const std::string arguments = call["function"]["arguments"].string_or("");
    if (const std::string fault = arguments.empty() ? "" : fault_in_tool_json(arguments); !fault.empty())
      call["function"]["arguments"].reject(fault);
    message.tool_calls.push_back({call["function"]["name"].string(), arguments.empty() ? "{}" : arguments});
  }
  if (!format.reasons_and_calls && (role == "tool" || !message.tool_calls.empty()))
    given.reject(fmt::format("is about tools, which the chat format {} lacks", format.name));
  return message;
}

void read_reasoning(Parameters& given, const ChatFormat& format, ChatSettings& settings) {
  const Json effort = given["reasoning_effort"];
  const Json options = given["chat_template_kwargs"];
  options.for_each_member([](const std::string& key, const Json& value) {
    if (key != "enable_thinking" && key != "clear_thinking") value.reject("is not supported");
  });
  if (!options["enable_thinking"].boolean_or(true)) settings.effort = Effort::kNone;
  if (options["clear_thinking"]) settings.keeps_reasoning = !options["clear_thinking"].boolean();
  if (format.reasons_and_calls) return;
  const std::string refusal = fmt::format("cannot be honoured: the chat format {} has no reasoning", format.name);
  if (settings.effort.value_or(Effort::kNone) != Effort::kNone) effort.reject(refusal);
  if (options["enable_thinking"].boolean_or(false)) options["enable_thinking"].reject(refusal);
  settings.effort.reset();
  settings.keeps_reasoning.reset();
}

void check_tools(Parameters& given, const ChatFormat& format, ChatOptions& options) {
  const std::vector<Json> tools = given["tools"].items();
  for (const Json& tool : tools) {
    choice_of(tool["type"], {"function"});
    const Json function = tool["function"];
    if (function["strict"].boolean_or(false))
      function["strict"].reject("cannot be honoured: gloam does not hold arguments to their schema");
    if (function["name"].string().empty()) function["name"].reject("is empty");
  }
  if (!tools.empty() && !format.reasons_and_calls)
    given["tools"].reject(fmt::format("cannot be honoured: the chat format {} has none", format.name));
  if (!tools.empty()) return;
  options.settings.tools.clear();
  if (options.tool_choice.mode == ToolChoice::Mode::kAuto) options.tool_choice.mode = ToolChoice::Mode::kNone;
}

std::optional<Index> read_alternatives(Parameters& given) {
  const Index count = given.integer("top_logprobs", 0, kMostAlternatives).value_or(0);
  if (given["logprobs"].boolean_or(false)) return count;
  if (count != 0) given["top_logprobs"].reject("needs logprobs to be true");
  return std::nullopt;
}

// A text, or token ids.
Json only_prompt(const Json& prompt) {
  const std::vector<Json> items = prompt.one_or_many();
  if (items.empty() || (!items[0].is_string() && !items[0].is_array())) return prompt;
  if (items.size() > 1) prompt.reject("may be only one; send each in a request of its own, and they run as a batch");
  return items[0];
}

}  // namespace

CompletionRequest read_chat_request(std::string_view body, const ChatModel& model, Index context, Watcher& watcher) {
  Parameters given(body, {"model", "user", "metadata", "store", "service_tier", "safety_identifier", "prediction",
                          "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"});
  const ChatFormat& format = model.format();
  ChatOptions options;
  given.read(options_of(options));
  CompletionRequest request{.is_chat = true};
  read_common(given, options.completion, request);
  const std::optional<Index> alternatives = read_alternatives(given);
  read_reasoning(given, format, options.settings);
  check_tools(given, format, options);

  std::vector<Message> messages;
  for (const Json& message : in_order_of_calls(given["messages"].items()))
    messages.push_back(read_message(message, format));
  if (messages.empty()) given["messages"].reject("should hold at least one message");
  given.only("response_format", R"({"type": "text"})");
  given.only("modalities", R"(["text"])");
  given.only("verbosity", R"("medium")");
  given.reject_unknown();

  check_chat_options(model, options, watcher);
  static_cast<ChatRequest&>(request) =
      within_context(context, "messages", [&] { return assemble_chat(model, messages, options, context); });
  request.answer.alternatives = alternatives;
  return request;
}

CompletionRequest read_text_request(std::string_view body, const ChatModel& model, Index context) {
  Parameters given(body, {"model", "user"}, /*most_token_ids=*/context);
  CompletionOptions options{.max_tokens = 16};
  given.read(options_of(options));
  CompletionRequest request;
  read_common(given, options, request);
  const std::optional<Index> alternatives = given.integer("logprobs", 0, kMostAlternatives);
  const Json prompt = only_prompt(given["prompt"]);
  given.only("best_of", "1");
  given.only("echo", "false");
  given.only("suffix", R"("")");
  given.reject_unknown();

  static_cast<ChatRequest&>(request) = within_context(context, "prompt", [&] {
    return prompt.is_string() ? assemble_completion(model, prompt.string(), options, context)
                              : assemble_completion(model, read_ids(prompt, model), options, context);
  });
  if (request.prompt.empty()) prompt.reject("is empty");
  request.answer.alternatives = alternatives;
  return request;
}

}  // namespace gloam::server
