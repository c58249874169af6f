// One answer, from the choice of its tokens to its text.
#pragma once

#include <set>

#include "generate/scheduler.h"
#include "tasks/chat/chat_model.h"
#include "tasks/chat/forced_call.h"
#include "text/reply_parser.h"
#include "text/stop_strings.h"

namespace gloam {

struct AnswerOptions {
  CompletionOptions completion;
  Tokens ends;                        // The tokens that end it.
  std::optional<Index> alternatives;  // If set, each token's odds are reported, with those of so many of the likeliest.

  bool reads_tags = true;  // Without, reasoning and calls are plain text.
  bool starts_in_reasoning = false;
  std::string tools;  // As in ChatSettings.
  Index most_calls = std::numeric_limits<int>::max();
  std::vector<std::string> must_call;  // One of these, if there are any.
};

// After any changes to the logits, and before the temperature.
struct TokenOdds {
  TokenId token;
  float log_probability;
};

struct AnswerSink {
  ReplySink reply;
  // The chosen token, and then the likeliest.
  std::function<void(std::span<const TokenOdds>)> on_odds;
};

class Answer {
 public:
  Answer(const ChatModel& model, AnswerOptions options, AnswerSink sink);
  Answer(const Answer&) = delete;
  Answer& operator=(const Answer&) = delete;

  // The answer must outlive it.
  Request request(Tokens prompt);

  // Hands on what was held back. True if it ended by itself or at a stop, and was not cut off.
  bool finish(const Generation& generation);

  // So far, and regardless of stops.
  const Message& message() const { return parser_.message(); }

 private:
  void process_logits(Logits& logits) const;
  bool take(TokenId token, Logits& logits);
  void report_odds(TokenId token, Logits& logits) const;
  void show(const std::string& content) const;

  const ChatModel& model_;
  AnswerOptions options_;
  AnswerSink sink_;
  StopStrings stops_;
  ReplyParser parser_;
  std::optional<ForcedCall> forced_call_;
  std::map<TokenId, Index> uses_;
  float repetition_penalty_;
  std::set<TokenId> seen_;  // Only if there is such a penalty.
};

}  // namespace gloam
