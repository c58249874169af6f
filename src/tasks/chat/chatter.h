// A language model that answers one conversation at a time.
#pragma once

#include "tasks/chat/prompt_cache.h"
#include "tasks/chat/request.h"

namespace gloam {

// What an answer cost.
struct TurnReport {
  Index prompt_tokens = 0;
  Index reused_tokens = 0;
  double prompt_seconds = 0;
  Index answer_tokens = 0;
  double answer_seconds = 0;
  bool is_whole = false;  // It was not cut off by max_tokens or the context.
  Index drafted = 0;
  Index accepted = 0;
  ExpertTraffic answer_traffic;
};

class Chatter {
 public:
  // Both models must outlive it.
  Chatter(const OpenModel& opened, const ChatModel& model, const LoadOptions& load, Watcher& watcher);

  // Streams the answer, and computes only what the messages do not share with the last ones. `said` gets the answer so
  // far even if it is cancelled.
  TurnReport reply(std::span<const Message> messages, const ChatOptions& options, const ReplySink& sink, Message& said,
                   Watcher& watcher);

 private:
  TurnReport generate(Tokens prompt, Answer& answer, Watcher& watcher);

  const ChatModel& model_;
  Engine engine_;
  std::unique_ptr<PromptStore> store_;
  Prefix prefix_;
};

}  // namespace gloam
