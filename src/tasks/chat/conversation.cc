#include "tasks/chat/conversation.h"

#include "base/error.h"
#include "text/unicode.h"

namespace gloam {
namespace {

bool is_system(const Message& message) { return message.role == "system"; }

// A fault in them should not wait for the weights.
ChatOptions checked(const ChatOptions& options, const ChatModel& model) {
  check_chat_options(model, options);
  return options;
}

}  // namespace

Conversation::Conversation(const OpenModel& model, const LoadOptions& load, const std::string& system,
                           const ChatOptions& options, Watcher& watcher)
    : model_(model, load.chat_format, watcher),
      options_(checked(options, model_)),
      chatter_(model, model_, load, watcher) {
  set_system(system);
}

void Conversation::set_system(const std::string& system) {
  expect_utf8(system, "the system message");
  std::erase_if(messages_, is_system);
  if (!system.empty()) messages_.insert(messages_.begin(), {"system", system});
}

void Conversation::clear() { std::erase_if(messages_, std::not_fn(is_system)); }

TurnReport Conversation::ask(std::span<const std::string> texts, const ReplySink& sink, Watcher& watcher) {
  std::vector<Message> messages = messages_;
  for (const std::string& text : texts) {
    expect_utf8(text, "the prompt");
    messages.push_back({open_calls().empty() ? "user" : "tool", text});
  }
  const ChatOptions options = options_;
  if (auto& seed = options_.completion.sampling.seed) ++*seed;  // Each turn draws afresh.

  Message said;
  const auto keep_turn = [&] {
    messages.push_back(said);
    messages_ = messages;
  };
  try {
    const TurnReport report = chatter_.reply(messages, options, sink, said, watcher);
    keep_turn();
    if (report.is_whole) return report;
    watcher.warn(fmt::format("the answer was cut off after {} tokens, {}", report.answer_tokens,
                             report.answer_tokens == options.completion.max_tokens ? "the limit set by --max-tokens"
                                                                                   : "where the model's context ends"));
    return report;
  } catch (const Cancelled&) {
    const bool begun = !said.content.empty() || said.reasoning != "" || !said.tool_calls.empty();
    said.tool_calls.clear();  // Whoever stops an answer is not going to run its calls.
    if (begun) keep_turn();
    throw;
  }
}

}  // namespace gloam
