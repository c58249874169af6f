#include "server/chat_request.h"

#include <algorithm>
#include <charconv>

#include "server/parameters.h"
#include "text/tools.h"

namespace gloam::server {
namespace {

constexpr Index kMostAlternatives = 20;
constexpr Index kMostTokens = std::numeric_limits<int>::max();
constexpr std::size_t kMostStops = 16;
constexpr std::size_t kMostStopBytes = 1000;
constexpr std::size_t kMostEndTokens = 256;

// No level may become a higher one than was asked for, where the model has a lower.
const std::map<std::string, Effort> kEfforts = {
    {"none", Effort::kNone}, {"minimal", Effort::kLow}, {"low", Effort::kLow}, {"medium", Effort::kHigh},
    {"high", Effort::kHigh}, {"xhigh", Effort::kMax},   {"max", Effort::kMax}};

void expect_room(Index tokens, Index context, const char* param) {
  if (tokens < context) return;
  throw ApiError(
      400,
      fmt::format("the prompt has at least {} tokens, but the maximum context length is {} tokens; shorten it", tokens,
                  context),
      param, "context_length_exceeded");
}

Tokens read_ids(const Json& list, const ChatModel& model) {
  Tokens ids;
  for (const Json& id : list.items()) ids.push_back(static_cast<TokenId>(id.integer(0, model.facts().vocabulary - 1)));
  return ids;
}

void read_ends(Parameters& given, const ChatModel& model, AnswerOptions& options) {
  for (const Json& stop : given["stop"].one_or_many()) {
    if (options.stops.emplace_back(stop.string()).size() > kMostStopBytes || options.stops.size() > kMostStops)
      given["stop"].reject(fmt::format("may have at most {} strings of {} bytes", kMostStops, kMostStopBytes));
  }
  if (given["stop_token_ids"]) options.ends = read_ids(given["stop_token_ids"], model);
  if (options.ends.size() > kMostEndTokens)
    given["stop_token_ids"].reject(fmt::format("may have at most {} ids", kMostEndTokens));
  options.max_tokens = given.integer("max_tokens", 1, kMostTokens).value_or(options.max_tokens);
}

void read_sampling(Parameters& given, const ChatModel& model, AnswerOptions& options) {
  constexpr auto kAny = std::numeric_limits<Index>();
  options.sampling = model.sampling({given.number("temperature", 0, 2), given.integer("top_k", -1, kMostTokens),
                                     given.number("top_p", 0, 1), given.integer("seed", kAny.min(), kAny.max())});
  options.presence_penalty = static_cast<float>(given.number("presence_penalty", -2, 2).value_or(0));
  options.frequency_penalty = static_cast<float>(given.number("frequency_penalty", -2, 2).value_or(0));
  options.repetition_penalty = given.number("repetition_penalty", 0.1, 10);
  given["logit_bias"].for_each_member([&](const std::string& key, const Json& bias) {
    TokenId token = -1;
    const bool is_id = std::from_chars(key.data(), key.data() + key.size(), token).ptr == key.data() + key.size();
    if (!is_id || token < 0 || token >= model.facts().vocabulary) bias.reject("is not under a token's id");
    if (std::abs(bias.number()) > 100) bias.reject("should be from -100 to 100");
    options.bias[token] = static_cast<float>(bias.number());
  });
}

void read_common(Parameters& given, const ChatModel& model, CompletionRequest& request) {
  read_ends(given, model, request.answer);
  read_sampling(given, model, request.answer);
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
  if (effort)
    settings.effort = kEfforts.at(choice_of(effort, {"none", "minimal", "low", "medium", "high", "xhigh", "max"}));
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
  settings = {};
}

void read_tools(Parameters& given, const ChatFormat& format, AnswerOptions& options) {
  std::vector<std::string> names;
  for (const Json& tool : given["tools"].items()) {
    choice_of(tool["type"], {"function"});
    const Json function = tool["function"];
    if (function["strict"].boolean_or(false))
      function["strict"].reject("cannot be honoured: gloam does not hold arguments to their schema");
    if (names.emplace_back(function["name"].string()).empty()) function["name"].reject("is empty");
  }
  if (!names.empty() && !format.reasons_and_calls)
    given["tools"].reject(fmt::format("cannot be honoured: the chat format {} has none", format.name));
  if (!names.empty()) options.tools = given.text_of("tools");
  if (!given["parallel_tool_calls"].boolean_or(true)) options.most_calls = 1;

  const Json choice = given["tool_choice"];
  if (choice && !choice.is_string()) {
    choice_of(choice["type"], {"function"});
    options.must_call = {choice["function"]["name"].string()};
    options.most_calls = 1;
    if (std::ranges::count(names, options.must_call[0]) == 0)
      choice.reject("names a function that is not among the tools");
    return;
  }
  const std::string mode = given.choice("tool_choice", {"auto", "none", "required"});
  if (mode == "required" && names.empty()) choice.reject("is required, but there are no tools");
  if (mode == "required") options.must_call = names;
  if (mode == "none" || names.empty()) options.most_calls = 0;
}

}  // namespace

CompletionRequest read_chat_request(std::string_view body, const ChatModel& model, Index context, Watcher& watcher) {
  Parameters given(body, {"model", "user", "metadata", "store", "service_tier", "safety_identifier", "prediction",
                          "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"});
  const ChatFormat& format = model.format();
  CompletionRequest request{.is_chat = true, .answer = {.ends = model.ends_of_turn()}};
  AnswerOptions& answer = request.answer;
  read_common(given, model, request);
  answer.max_tokens = given.integer("max_completion_tokens", 1, kMostTokens).value_or(answer.max_tokens);
  answer.alternatives = given.integer("top_logprobs", 0, kMostAlternatives).value_or(0);
  if (!given["logprobs"].boolean_or(false) && std::exchange(answer.alternatives, std::nullopt) != 0)
    given["top_logprobs"].reject("needs logprobs to be true");

  ChatSettings settings;
  read_reasoning(given, format, settings);
  read_tools(given, format, answer);
  settings.tools = answer.tools;
  std::vector<Message> messages;
  for (const Json& message : in_order_of_calls(given["messages"].items()))
    messages.push_back(read_message(message, format));
  if (messages.empty()) given["messages"].reject("should hold at least one message");

  given.only("response_format", R"({"type": "text"})");
  given.only("modalities", R"(["text"])");
  given.only("verbosity", R"("medium")");
  given.reject_unknown();

  model.check(settings, watcher);
  const Prompt prompt = format.render(messages, settings);
  expect_room(std::ssize(prompt.spelling()) / kMostBytesPerToken, context, "messages");
  request.prompt = prompt.encode(model.tokenizer());
  expect_room(std::ssize(request.prompt), context, "messages");
  answer.starts_in_reasoning = prompt.ends_with("<think>");
  return request;
}

CompletionRequest read_text_request(std::string_view body, const ChatModel& model, Index context) {
  Parameters given(body, {"model", "user"}, /*most_token_ids=*/context);
  CompletionRequest request{.answer = {.max_tokens = 16, .ends = model.facts().tokens.eos, .reads_tags = false}};
  read_common(given, model, request);
  request.answer.alternatives = given.integer("logprobs", 0, kMostAlternatives);
  Json prompt = given["prompt"];
  given.only("best_of", "1");
  given.only("echo", "false");
  given.only("suffix", R"("")");
  given.reject_unknown();

  if (const std::vector<Json> items = prompt.one_or_many();
      !items.empty() && (items[0].is_string() || items[0].is_array())) {
    if (items.size() > 1) prompt.reject("may be only one; send each in a request of its own, and they run as a batch");
    prompt = items[0];
  }
  if (prompt.is_string()) expect_room(std::ssize(prompt.string()) / kMostBytesPerToken, context, "prompt");
  request.prompt = prompt.is_string() ? model.tokenizer().encode_framed(prompt.string()) : read_ids(prompt, model);
  if (request.prompt.empty()) prompt.reject("is empty");
  expect_room(std::ssize(request.prompt), context, "prompt");
  return request;
}

}  // namespace gloam::server
