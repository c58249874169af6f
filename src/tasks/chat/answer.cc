#include "tasks/chat/answer.h"

#include <algorithm>

namespace gloam {

Answer::Answer(const ChatModel& model, AnswerOptions options, AnswerSink sink)
    : model_(model),
      options_(std::move(options)),
      sink_(std::move(sink)),
      stops_(options_.completion.stops),
      parser_(options_.starts_in_reasoning, options_.tools,
              {sink_.reply.on_reasoning, [this](std::string_view text) { show(stops_.add(text)); },
               [this](const ToolCall& call) {
                 show(stops_.finish());
                 sink_.reply.on_tool_call(call);
               }}),
      repetition_penalty_(options_.completion.repetition_penalty.value_or(model.repetition_penalty())) {
  if (!options_.must_call.empty())
    forced_call_.emplace(model.tokenizer(), options_.must_call, options_.starts_in_reasoning);
}

Request Answer::request(Tokens prompt) {
  if (repetition_penalty_ != 1) seen_.insert(prompt.begin(), prompt.end());
  return {.prompt = std::move(prompt),
          .max_tokens = options_.completion.max_tokens,
          .sampling = model_.sampling(options_.completion.sampling),
          .eos = options_.ends,
          .process_logits = [this](std::span<const TokenId> /*generated*/, Logits& logits) { process_logits(logits); },
          .on_token = [this](std::span<const TokenId> generated,
                             Logits& logits) { return take(generated.back(), logits); }};
}

bool Answer::finish(const Generation& generation) {
  parser_.finish();
  show(stops_.finish());
  return generation.finish != Finish::kLength || stops_.stopped();
}

void Answer::process_logits(Logits& logits) const {
  // The head is padded with rows that stand for no token.
  logits.forbid(model_.tokenizer().size(), logits.size());
  for (const TokenId token : seen_) logits.penalize(token, repetition_penalty_);
  const CompletionOptions& asked = options_.completion;
  for (const auto& [token, bias] : asked.logit_bias) logits.add(token, bias);
  for (const auto& [token, uses] : uses_)
    logits.add(token, -asked.presence_penalty - asked.frequency_penalty * static_cast<float>(uses));
  if (options_.most_calls == 0 && !model_.tags().empty()) logits.forbid(model_.tokenizer().require("<tool_call>"));
  if (forced_call_) forced_call_->process_logits(logits, options_.ends);
}

bool Answer::take(TokenId token, Logits& logits) {
  if (options_.completion.presence_penalty != 0 || options_.completion.frequency_penalty != 0) ++uses_[token];
  if (repetition_penalty_ != 1) seen_.insert(token);
  if (forced_call_) forced_call_->take(token);
  if (options_.alternatives) report_odds(token, logits);
  const auto tag = model_.tags().find(token);
  if (tag == model_.tags().end()) {
    parser_.add_text(model_.tokenizer().bytes_of(token));
  } else {
    options_.reads_tags ? parser_.add_tag(tag->second) : parser_.add_text(tag->second);
  }
  return !stops_.stopped() && std::ssize(message().tool_calls) < std::max<Index>(options_.most_calls, 1);
}

void Answer::report_odds(TokenId token, Logits& logits) const {
  const float total = logits.log_sum_exp();
  std::vector<TokenOdds> odds = {{token, logits.at(token) - total}};
  for (const auto [other, logit] : logits.likeliest(options_.alternatives.value_or(0))) {
    if (logit > Logits::kNever) odds.push_back({other, logit - total});
  }
  sink_.on_odds(odds);
}

void Answer::show(const std::string& content) const {
  if (!content.empty()) sink_.reply.on_content(content);
}

}  // namespace gloam
