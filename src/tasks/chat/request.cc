#include "tasks/chat/request.h"

#include <algorithm>

#include "text/tools.h"

namespace gloam {
namespace {

// No text comes near this many bytes for each token, so a longer one is refused without being tokenized.
constexpr Index kMostBytesPerToken = 64;

void expect_short_text(std::string_view text, Index context) {
  if (const Index least = std::ssize(text) / kMostBytesPerToken; least >= context)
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

// The tools of which the answer must call one. None if it need not.
std::vector<std::string> required_tools(const ChatOptions& options) {
  const ToolChoice& choice = options.tool_choice;
  if (choice.mode != ToolChoice::Mode::kRequired && choice.mode != ToolChoice::Mode::kNamed) return {};
  std::vector<std::string> names;
  for (const ToolJson& tool : parse_tools(options.settings.tools)) names.push_back(function_of(tool)["name"]);
  if (choice.mode == ToolChoice::Mode::kRequired) {
    if (names.empty()) throw OptionError("tool_choice is required, but there are no tools", "tool_choice");
    return names;
  }
  if (std::ranges::count(names, choice.name) == 0) {
    throw OptionError(fmt::format("tool_choice is {:?}, which is not auto, none, required or among the tools",
                                  choice.name.substr(0, 60)),
                      "tool_choice");
  }
  return {choice.name};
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

void check_chat_options(const ChatModel& model, const ChatOptions& options, Watcher& watcher) {
  model.check(options.settings, watcher);
  expect_known_tokens(options.completion, model.facts().vocabulary);
  required_tools(options);
}

ChatRequest assemble_chat(const ChatModel& model, std::span<const Message> messages, const ChatOptions& options,
                          Index context) {
  const Prompt prompt = model.format().render(messages, options.settings);
  expect_short_text(prompt.spelling(), context);
  ChatRequest request =
      assemble(model, prompt.encode(model.tokenizer()), options.completion, model.ends_of_turn(), context);
  AnswerOptions& answer = request.answer;
  answer.starts_in_reasoning = prompt.ends_with("<think>");
  answer.tools = options.settings.tools;
  answer.must_call = required_tools(options);
  if (!options.parallel_tool_calls || options.tool_choice.mode == ToolChoice::Mode::kNamed) answer.most_calls = 1;
  if (options.tool_choice.mode == ToolChoice::Mode::kNone) answer.most_calls = 0;
  return request;
}

ChatRequest assemble_completion(const ChatModel& model, std::string_view text, const CompletionOptions& options,
                                Index context) {
  expect_short_text(text, context);
  return assemble_completion(model, model.tokenizer().encode_framed(text), options, context);
}

ChatRequest assemble_completion(const ChatModel& model, Tokens prompt, const CompletionOptions& options,
                                Index context) {
  ChatRequest request = assemble(model, std::move(prompt), options, model.facts().tokens.eos, context);
  request.answer.reads_tags = false;
  return request;
}

}  // namespace gloam
