#include "tasks/chat/chatter.h"

#include <chrono>

#include "base/error.h"

namespace gloam {
namespace {

using Clock = std::chrono::steady_clock;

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

Chatter::Chatter(const OpenModel& opened, const ChatModel& model, const LoadOptions& load, Watcher& watcher)
    : model_(model),
      engine_(opened, load.runtime, watcher, load_draft_model(opened, load, watcher)),
      store_(open_prompt_store(opened, engine_, load, watcher)) {}

TurnReport Chatter::reply(std::span<const Message> messages, const ChatOptions& options, const ReplySink& sink,
                          Message& said, Watcher& watcher) {
  ChatRequest request = assemble_chat(model_, messages, options, model_.facts().context, watcher);
  Answer answer(model_, std::move(request.answer), {sink});
  try {
    const TurnReport report = generate(std::move(request.prompt), answer, watcher);
    said = answer.message();
    return report;
  } catch (const Cancelled&) {
    said = answer.message();
    throw;
  }
}

TurnReport Chatter::generate(Tokens prompt, Answer& answer, Watcher& watcher) {
  Request request = answer.request(std::move(prompt));
  request.prefix = &prefix_;
  TurnReport report{.prompt_tokens = std::ssize(request.prompt)};
  request.on_finish = [&](const Generation& generation) {
    report.answer_tokens = std::ssize(generation.tokens);
    report.drafted = generation.drafted;
    report.accepted = generation.accepted;
    report.is_whole = answer.finish(generation).is_whole;
  };
  const Index block = engine_.model().plan().prompt_rows(report.prompt_tokens);
  Scheduler scheduler(engine_.decoder(), {.prompt_rows = block}, store_.get());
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
  const ExpertTraffic before = engine_.traffic();
  scheduler.run_to_end(watcher);
  report.prompt_seconds = std::chrono::duration<double>(prompt_end - start).count();
  report.answer_seconds = std::chrono::duration<double>(Clock::now() - prompt_end).count();
  report.answer_traffic = engine_.traffic() - before;
  return report;
}

}  // namespace gloam
