// The bodies of /v1/chat/completions and /v1/completions.
#include "server/chat/common_parameters.h"
#include "server/chat/completion_writer.h"

namespace gloam::server {
namespace {

constexpr Index kMostAlternatives = 20;
constexpr Index kMostChoices = 16;

Tokens read_ids(const Json& list, const ChatModel& model) {
  Tokens ids;
  for (const Json& id : list.items()) ids.push_back(static_cast<TokenId>(id.integer(0, model.facts().vocabulary - 1)));
  return ids;
}

CompletionForm read_form(Parameters& given, bool is_chat) {
  return {.is_chat = is_chat,
          .streams = given["stream"].boolean_or(false),
          .streams_usage = given["stream_options"]["include_usage"].boolean_or(false),
          .choices = given.integer("n", 1, kMostChoices).value_or(1)};
}

void add_message(const Json& given, History& history, Watcher& watcher) {
  const std::string role = choice_of(given["role"], {"system", "developer", "user", "assistant", "tool"});
  if (!given["content"] && role != "assistant") given["content"].reject("is missing");
  for (const char* key : {"function_call", "audio"}) {
    if (given[key]) given[key].reject("is not supported");
  }
  for (const char* key : {"prefix", "partial"}) {
    if (given[key].boolean_or(false)) given[key].reject("is not supported; /v1/completions continues a text");
  }
  Message message{role == "developer" ? "system" : role, text_of(given["content"], "", role == "tool", watcher)};
  if (role == "tool") return history.add_result(given["tool_call_id"].string_or(""), message.content);
  // No template has a place for the speaker's name.
  if (const std::string name = given["name"].string_or(""); !name.empty() && !message.content.empty())
    message.content = name + ": " + message.content;
  if (const Json reasoning = given["reasoning_content"].otherwise(given["reasoning"]))
    message.reasoning = reasoning.string();
  history.add(std::move(message));
  for (const Json& call : given["tool_calls"].items())
    history.add_call(call["id"].string_or(""),
                     {call["function"]["name"].string(), call["function"]["arguments"].string_or("")});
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

Exchange exchange_of(ChatRequest request, const CompletionForm& form, const Served& served) {
  const auto writer = std::make_shared<CompletionWriter>(form, request.prompt, served);
  return {std::move(request), form.choices, form.streams, writer};
}

}  // namespace

Exchange read_chat_completion(std::string_view body, const Served& served) {
  Parameters given(body, {"model", "user", "metadata", "store", "service_tier", "safety_identifier", "prediction",
                          "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "verbosity"});
  ChatOptions options;
  given.read(options_of(options));
  read_sampling(given, options.completion);
  read_reasoning(given, options.settings);
  const CompletionForm form = read_form(given, /*is_chat=*/true);
  const std::optional<Index> alternatives = read_alternatives(given);
  for (const Json& tool : given["tools"].items()) {
    choice_of(tool["type"], {"function"});
    if (tool["function"]["name"].string().empty()) tool["function"]["name"].reject("is empty");
  }
  if (const Json format = given["response_format"]) {
    const ToolJson& whole = given.ordered("response_format");
    read_format(format["type"], whole.contains("json_schema") ? whole["json_schema"] : whole, options);
  }
  History history;
  for (const Json& message : given["messages"].items()) add_message(message, history, served.channel);
  given.only("modalities", R"(["text"])");
  given.refuse({"functions", "function_call"}, "give tools");
  given.refuse({"audio", "web_search_options", "continue_final_message"});
  given.warn_of_unknown(served.channel);

  ChatRequest request = history.assemble(served, options, given["messages"]);
  request.answer.alternatives = alternatives;
  return exchange_of(std::move(request), form, served);
}

Exchange read_text_completion(std::string_view body, const Served& served) {
  Parameters given(body, {"model", "user"}, /*most_token_ids=*/served.context);
  CompletionOptions options{.max_tokens = 16};
  given.read(options_of(options));
  read_sampling(given, options);
  const CompletionForm form = read_form(given, /*is_chat=*/false);
  const std::optional<Index> alternatives = given.integer("logprobs", 0, kMostAlternatives);
  const Json prompt = only_prompt(given["prompt"]);
  given.only("best_of", std::to_string(form.choices));
  given.only("echo", "false");
  given.only("suffix", R"("")");
  given.refuse({"response_format"}, "it is for chats");
  given.warn_of_unknown(served.channel);

  ChatRequest request =
      prompt.is_string() ? assemble_completion(served.model, prompt.string(), options, served.context)
                         : assemble_completion(served.model, read_ids(prompt, served.model), options, served.context);
  if (request.prompt.empty()) prompt.reject("is empty");
  request.answer.alternatives = alternatives;
  return exchange_of(std::move(request), form, served);
}

}  // namespace gloam::server
