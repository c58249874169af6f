#include "tasks/chat/conversation.h"

#include <chrono>

#include "base/error.h"

namespace gloam {
namespace {

using Clock = std::chrono::steady_clock;

// A fault in them should not wait for the weights.
ChatSettings checked(const ChatSettings& settings, const ChatModel& model, Watcher& watcher) {
  model.check(settings, watcher);
  return settings;
}

// Turns the progress of each pass into that of the whole prompt.
class PromptWatcher : public Watcher {
 public:
  PromptWatcher(Watcher& outer, Index total) : outer_(outer), total_(total) {}

  void poll() override { outer_.poll(); }
  void pass_progress(double share) override {
    outer_.progress("reading the prompt", static_cast<double>(done_) + share * static_cast<double>(rows_),
                    static_cast<double>(total_));
  }
  void start_pass(Index done, Index most_rows) {
    done_ = done;
    rows_ = std::min(most_rows, total_ - done);
  }

 private:
  Watcher& outer_;
  Index total_;
  Index done_ = 0;
  Index rows_ = 0;
};

}  // namespace

Conversation::Conversation(const OpenModel& model, const EngineOptions& engine_options, const ChatOptions& options,
                           Watcher& watcher)
    : model_(model, options.chat_format, watcher),
      settings_(checked(options.settings, model_, watcher)),
      sampling_(model_.sampling(options.sampling)),
      max_tokens_(options.max_tokens),
      engine_(model, engine_options, watcher) {
  expect_utf8(options.system, "the system message");
  if (!options.system.empty()) messages_.push_back({"system", options.system});
}

TurnReport Conversation::ask(std::span<const std::string> texts, const ReplySink& sink, Watcher& watcher) {
  std::vector<Message> messages = messages_;
  for (const std::string& text : texts) {
    expect_utf8(text, "the prompt");
    messages.push_back({open_calls().empty() ? "user" : "tool", text});
  }
  const Prompt prompt = model_.format().render(messages, settings_);
  Answer answer(model_,
                {.max_tokens = max_tokens_,
                 .sampling = sampling_,
                 .ends = model_.ends_of_turn(),
                 .starts_in_reasoning = prompt.ends_with("<think>"),
                 .tools = settings_.tools},
                {sink});
  ++sampling_.seed;  // Each turn draws afresh.

  try {
    const TurnReport report = generate(prompt.encode(model_.tokenizer()), answer, watcher);
    messages.push_back(answer.message());
    messages_ = messages;
    return report;
  } catch (const Cancelled&) {
    Message& said = messages.emplace_back(answer.message());
    const bool begun = !said.content.empty() || said.reasoning != "" || !said.tool_calls.empty();
    said.tool_calls.clear();  // Whoever stops an answer is not going to run its calls.
    if (begun) messages_ = messages;
    throw;
  }
}

TurnReport Conversation::generate(Tokens prompt, Answer& answer, Watcher& watcher) {
  Request request = answer.request(std::move(prompt));
  request.prefix = &prefix_;
  TurnReport report{.prompt_tokens = std::ssize(request.prompt)};
  request.on_finish = [&](const Generation& generation) {
    report.answer_tokens = std::ssize(generation.tokens);
    report.drafted = generation.drafted;
    report.accepted = generation.accepted;
    if (answer.finish(generation)) return;
    watcher.warn(fmt::format(
        "the answer was cut off after {} tokens, {}", report.answer_tokens,
        report.answer_tokens == max_tokens_ ? "the limit set by --max-tokens" : "where the model's context ends"));
  };
  const Index block = engine_.prompt_rows(report.prompt_tokens);
  Scheduler scheduler(engine_.decoder(), {.prompt_rows = block});
  scheduler.submit(std::move(request));
  report.reused_tokens = prefix_.cache->length();

  PromptWatcher prompt_watcher(watcher, report.prompt_tokens - report.reused_tokens);
  const auto start = Clock::now();
  while (prefix_.cache->length() < report.prompt_tokens) {
    prompt_watcher.start_pass(prefix_.cache->length() - report.reused_tokens, block);
    scheduler.step(prompt_watcher);
  }
  watcher.progress("reading the prompt", 1, 1);
  const auto prompt_end = Clock::now();
  const cpu::ExpertTraffic before = engine_.traffic();
  scheduler.run_to_end(watcher);
  report.prompt_seconds = std::chrono::duration<double>(prompt_end - start).count();
  report.answer_seconds = std::chrono::duration<double>(Clock::now() - prompt_end).count();
  report.answer_traffic = engine_.traffic() - before;
  return report;
}

}  // namespace gloam
