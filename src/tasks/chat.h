// A conversation with a language model.
#pragma once

#include <functional>
#include <string>

#include "generate/scheduler.h"
#include "tasks/engine.h"
#include "text/chat_format.h"

namespace gloam {

struct ChatOptions {
  std::string system;       // Empty for the format's own.
  std::string chat_format;  // Empty for the checkpoint's own.
  Index max_tokens = std::numeric_limits<int>::max();
  // Those left unset follow the checkpoint's generation_config.json.
  std::optional<float> temperature;
  std::optional<Index> top_k;
  std::optional<float> top_p;
  std::optional<std::uint64_t> seed;
};

class Conversation {
 public:
  Conversation(const OpenModel& model, const EngineOptions& engine_options, const ChatOptions& options,
               Watcher& watcher);

  // Streams the answer in whole characters, and computes only what earlier turns have not. If it is cancelled, the
  // conversation keeps the answer so far; if it fails, the conversation is as it was.
  void ask(const std::string& question, const std::function<void(std::string_view)>& on_text, Watcher& watcher);

 private:
  const ChatFormat& format_;
  Tokenizer tokenizer_;
  Sampling sampling_;
  Index max_tokens_;
  Engine engine_;
  std::vector<Message> messages_;
  Prefix prefix_;
};

}  // namespace gloam
