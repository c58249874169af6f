#include "tasks/chat/request.h"

#include <algorithm>

#include "text/chat/reply_grammar.h"

namespace gloam {
namespace {

// No text comes near this many bytes for each token, so a longer one is refused without being tokenized.
constexpr Index kMostBytesPerToken = 64;

void expect_short_text(Index bytes, Index context) {
  if (const Index least = bytes / kMostBytesPerToken; least >= context)
    throw PromptTooLong(
        fmt::format("the prompt is far longer than the model's context of {} tokens; shorten it", context), least);
}

void expect_known_tokens(const CompletionOptions& options, Index vocabulary) {
  const auto expect = [&](TokenId token, const std::string& key) {
    if (token >= vocabulary)
      throw OptionError(fmt::format("{} is not a token: the model's vocabulary has {}", key, vocabulary), key);
  };
  for (const auto& [token, bias] : options.logit_bias) expect(token, fmt::format("logit_bias.{}", token));
  for (Index index = 0; const TokenId token : options.stop_token_ids.value_or(Tokens()))
    expect(token, fmt::format("stop_token_ids[{}]", index++));
}

void expect_chosen_tool(const ToolChoice& choice, const ToolJson& tools) {
  if (choice.mode == ToolChoice::Mode::kRequired && tools.empty())
    throw OptionError("tool_choice is required, but there are no tools", "tool_choice");
  const auto is_chosen = [&](const ToolJson& tool) { return function_of(tool)["name"] == choice.name; };
  if (choice.mode == ToolChoice::Mode::kNamed && std::ranges::none_of(tools, is_chosen)) {
    throw OptionError(fmt::format("tool_choice is {:?}, which is not auto, none, required or among the tools",
                                  choice.name.substr(0, 60)),
                      "tool_choice");
  }
}

ReplyShape::Reasoning reasoning_after(jinja::TextView prompt, const ChatModel& model) {
  using enum ReplyShape::Reasoning;
  prompt = jinja::rstrip(prompt);
  const auto ends_with = [&](std::string_view tag) {
    return prompt.ends_with(jinja::own_text(tag)) && (prompt.back() & jinja::kOwnMark) != 0;
  };
  return !model.reasons() || ends_with("</think>") ? kNone : ends_with("<think>") ? kHasBegun : kMayBegin;
}

// Sets all that follows from the tools and the schema. The shape of the reasoning has been set.
void shape_answer(const ChatModel& model, const ChatOptions& options, AnswerOptions& answer, Watcher& watcher) try {
  using enum ToolChoice::Mode;
  const ToolJson tools = parse_tools(options.settings.tools);
  const auto& [mode, name] = options.tool_choice;
  expect_chosen_tool(options.tool_choice, tools);
  answer.forbids_calls = mode == kNone;
  answer.shape.may_call = mode != kNone && (!tools.empty() || model.syntax().calls.opening.size() == 1);
  answer.shape.skips_space = model.reasons() || model.syntax().calls.uses_metadata || !options.schema.empty();
  answer.shape.tools = options.settings.tools;
  if (!options.parallel_tool_calls || mode == kNamed) answer.most_calls = 1;
  const ReplyRules rules{.schema = options.schema,
                         .schema_is_strict = options.schema_is_strict,
                         .only_tool = mode == kNamed ? name : "",
                         .must_call = mode == kRequired || mode == kNamed,
                         .calls_once = answer.most_calls == 1};
  Grammar grammar;
  const std::optional<Term> start = reply_grammar(grammar, model.syntax(), answer.shape, rules, watcher);
  if (!start) return;
  // A document may quote the mark that opens a call.
  if (tools.empty()) answer.shape.may_call = false;
  answer.masks = std::make_shared<TokenMasks>(std::move(grammar), model.trie());
  answer.start = *start;
} catch (const UnheldSchema& error) {
  throw OptionError(error.what(), error.is_of_tool ? "tools" : "schema");
}

// Clients such as `openai.parse` put a schema's descriptions and choices nowhere else, so the model is shown it.
std::vector<Message> with_schema(std::span<const Message> given, const std::string& schema) {
  std::vector<Message> messages(given.begin(), given.end());
  if (schema.empty()) return messages;
  const ToolJson parsed = parse_tool_json(schema, "the schema");
  if (parsed == ToolJson{{"type", "object"}}) return messages;
  if (messages.empty() || messages.front().role != "system") messages.insert(messages.begin(), {"system"});
  std::string& system = messages.front().content;
  system +=
      fmt::format("{}Answer in JSON that fits this schema: {}", system.empty() ? "" : "\n\n", spaced_json(parsed));
  return messages;
}

ChatRequest assemble(const ChatModel& model, Tokens prompt, CompletionOptions options, const Tokens& usual_ends,
                     Index context) {
  const Index length = std::ssize(prompt);
  if (length >= context) {
    throw PromptTooLong(
        fmt::format("the prompt has {} tokens, which leaves no room in the model's context of {}; shorten it", length,
                    context),
        length);
  }
  expect_known_tokens(options, model.facts().vocabulary);
  options.max_tokens = std::min(options.max_tokens, context - length);
  Tokens ends = options.stop_token_ids.value_or(usual_ends);
  return {std::move(prompt), {std::move(options), std::move(ends)}};
}

}  // namespace

void check_chat_options(const ChatModel& model, const ChatOptions& options) {
  Watcher nobody;
  AnswerOptions unused;
  model.check(options.settings, nobody);
  expect_known_tokens(options.completion, model.facts().vocabulary);
  shape_answer(model, options, unused, nobody);
}

ChatRequest assemble_chat(const ChatModel& model, std::span<const Message> messages, const ChatOptions& options,
                          Index context, Watcher& watcher) {
  model.check(options.settings, watcher);
  Index bytes = 0;
  for (const Message& message : messages) bytes += std::ssize(message.content);
  expect_short_text(bytes, context);
  const jinja::Text prompt = model.format().render(with_schema(messages, options.schema), options.settings);
  expect_short_text(std::ssize(prompt), context);
  ChatRequest request =
      assemble(model, encode_prompt(prompt, model.tokenizer()), options.completion, model.ends_of_turn(), context);
  if (request.prompt.empty())
    fail<UsageError>("the chat template makes an empty prompt of these messages; --chat-format can name another");
  request.answer.shape.reasoning = reasoning_after(prompt, model);
  if (options.settings.effort == Effort::kNone && model.format().nearest(Effort::kNone) == Effort::kNone &&
      request.answer.shape.reasoning == ReplyShape::Reasoning::kHasBegun)
    watcher.warn("this model always reasons, so the effort is ignored");
  if (const auto advice = model.without_reasoning();
      advice && request.answer.shape.reasoning == ReplyShape::Reasoning::kNone) {
    SamplingChoices& sampling = request.answer.completion.sampling;
    sampling.temperature = sampling.temperature.value_or(advice->first);
    sampling.top_p = sampling.top_p.value_or(advice->second);
  }
  shape_answer(model, options, request.answer, watcher);
  return request;
}

ChatRequest assemble_completion(const ChatModel& model, std::string_view text, const CompletionOptions& options,
                                Index context) {
  expect_short_text(std::ssize(text), context);
  return assemble_completion(model, model.tokenizer().encode_framed(text), options, context);
}

ChatRequest assemble_completion(const ChatModel& model, Tokens prompt, const CompletionOptions& options,
                                Index context) {
  return assemble(model, std::move(prompt), options, model.facts().tokens.eos, context);
}

}  // namespace gloam
