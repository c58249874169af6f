// One answer, from the choice of its tokens to its text.
#pragma once

#include <set>

#include "generate/scheduler.h"
#include "tasks/chat/chat_model.h"
#include "text/chat/reply_parser.h"
#include "text/stop_strings.h"

namespace gloam {

struct AnswerOptions {
  CompletionOptions completion;
  Tokens ends;                        // The tokens that end it.
  std::optional<Index> alternatives;  // If set, each token's odds are reported, with those of so many of the likeliest.

  ReplyShape shape;
  Index most_calls = std::numeric_limits<int>::max();
  bool forbids_calls = false;

  // If set, the answer is a text of this term. Answers to one request share them.
  std::shared_ptr<TokenMasks> masks;
  Term start = Term::kNothing;
};

// How an answer ended.
struct Ending {
  bool is_whole = false;  // It ended by itself or at a stop, and was not cut off.
  std::string stop;       // The stop string, if it met one.
  Index reasoning_tokens = 0;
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

  // Hands on what was held back.
  Ending finish(const Generation& generation);

  // So far, and regardless of stops.
  const Message& message() const { return parser_.message(); }

 private:
  void process_logits(Logits& logits);
  void constrain(TokenMasks& masks, Logits& logits);
  bool take(TokenId token, Logits& logits);
  void report_odds(TokenId token, Logits& logits) const;
  void show(const std::string& content) const;

  const ChatModel& model_;
  AnswerOptions options_;
  AnswerSink sink_;
  StopStrings stops_;
  ReplyParser parser_;
  Term place_;             // In the grammar, if there is one.
  bool is_stuck_ = false;  // No token can follow.
  Index reasoning_tokens_ = 0;
  std::map<TokenId, Index> uses_;
  float repetition_penalty_;
  std::set<TokenId> seen_;  // Only if there is such a penalty.
};

}  // namespace gloam
