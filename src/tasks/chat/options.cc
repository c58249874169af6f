#include "tasks/chat/options.h"

#include <algorithm>
#include <charconv>

namespace gloam {
namespace {

using namespace option;
using Kind = Option::Kind;

constexpr std::size_t kMostStopTokens = 256;

Tokens stop_tokens_in(const Json& list) {
  Tokens ids;
  for (const Json& id : list.items()) ids.push_back(id.token());
  if (ids.size() > kMostStopTokens) list.reject(fmt::format("may have at most {} ids", kMostStopTokens));
  return ids;
}

std::map<TokenId, float> biases_in(const Json& object) {
  std::map<TokenId, float> biases;
  object.for_each_member([&](const std::string& key, const Json& bias) {
    TokenId token = -1;
    const bool is_id = std::from_chars(key.data(), key.data() + key.size(), token).ptr == key.data() + key.size();
    if (!is_id || token < 0) bias.reject("is not under a token's id");
    biases[token] = static_cast<float>(number_within(bias, -100, 100));
  });
  return biases;
}

// A mode, a function's name, or OpenAI's object that names one.
ToolChoice tool_choice_in(const Json& choice) {
  using enum ToolChoice::Mode;
  if (!choice.is_string()) {
    choice_among(choice["type"], {"function"});
    return {kNamed, choice["function"]["name"].string()};
  }
  const std::string word = choice.string();
  return {word == "auto" ? kAuto : word == "none" ? kNone : word == "required" ? kRequired : kNamed, word};
}

}  // namespace

// None becomes a higher one than was asked for, where the model has a lower.
Effort effort_in(const Json& name) {
  using enum Effort;
  return std::array{kNone, kLow, kLow, kHigh, kHigh, kMax, kMax}.at(
      choice_among(name, {"none", "minimal", "low", "medium", "high", "xhigh", "max"}));
}

Options options_of(CompletionOptions& options) {
  SamplingChoices& sampling = options.sampling;
  const auto set_stop_tokens = [&options](const Json& list) { options.stop_token_ids = stop_tokens_in(list); };
  const auto set_most = [&options](const Json& count) {
    options.max_tokens =
        count && !count.is_string() && count.number() == -1 ? kMostTokens : count.integer(1, kMostTokens);
  };
  const auto set_biases = [&options](const Json& object) { options.logit_bias = biases_in(object); };
  return {
      Option{"max_tokens", Kind::kInteger, "For each answer; -1 for no limit", set_most, "the context", "N"}.also(
          {"max_completion_tokens", "n_predict"}),
      number("temperature", sampling.temperature, 0, 100, "0 is greedy")
          .by_default("the model's own")
          .over_http_at_most(2),
      integer("top_k", sampling.top_k, -1, kMostTokens, "Sample among this many tokens; 0 for all").shown_as("X"),
      number("top_p", sampling.top_p, 0, 1, "Sample within this much probability"),
      number("min_p", sampling.min_p, 0, 1, "Leave out tokens below this share of the likeliest's probability"),
      seed(sampling.seed, "Makes sampling repeatable"),
      texts("stop", options.stops, "The answer ends before this text; it may be repeated"),
      {"stop_token_ids", Kind::kIntegers, "The tokens that end an answer", set_stop_tokens, "the model's own", "1,2,3"},
      number("presence_penalty", options.presence_penalty, -2, 2,
             "Taken from the logit of a token that the answer has"),
      number("frequency_penalty", options.frequency_penalty, -2, 2, "The same, for each time that it has it"),
      number("repetition_penalty", options.repetition_penalty, 0.1, 10, "Divides the logit of any token so far")
          .by_default("the model's own")
          .also({"repeat_penalty"}),
      {"logit_bias", Kind::kJson, R"(Added to the logits of tokens, such as {"42": -100})", set_biases, "", "JSON"},
  };
}

Options options_of(ChatOptions& options) {
  ChatSettings& settings = options.settings;
  const auto set_effort = [&settings](const Json& name) { settings.effort = effort_in(name); };
  const auto set_choice = [&options](const Json& choice) { options.tool_choice = tool_choice_in(choice); };
  Options all = options_of(options.completion);
  all.insert(
      all.end(),
      {
          {"reasoning_effort", Kind::kText, "For models that reason", set_effort, "max",
           listed({"none", "low", "high", "max"})},
          toggle("keep_reasoning", settings.keeps_reasoning, "Show the model its reasoning of earlier turns"),
          document("tools", settings.tools, "Functions that it may call, as OpenAI's JSON"),
          {"tool_choice", Kind::kJson, "auto, none, required, or the function that it must call", set_choice, "auto",
           "NAME"},
          toggle("parallel_tool_calls", options.parallel_tool_calls, "=false allows only one call in an answer"),
          document("schema", options.schema, "A JSON Schema that the answer must fit"),
          document("chat_template_kwargs", settings.template_variables, "More variables for the template, as JSON"),
      });
  return all;
}

}  // namespace gloam
