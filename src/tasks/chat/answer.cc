#include "tasks/chat/answer.h"

#include <algorithm>

namespace gloam {

Answer::Answer(const ChatModel& model, AnswerOptions options, AnswerSink sink)
    : model_(model),
      options_(std::move(options)),
      sink_(std::move(sink)),
      stops_(options_.completion.stops),
      parser_(model.syntax(), options_.shape,
              {sink_.reply.on_reasoning, [this](std::string_view text) { show(stops_.add(text)); },
               [this](const ToolCall& call) {
                 show(stops_.finish());
                 sink_.reply.on_tool_call(call);
               }}),
      place_(options_.start),
      repetition_penalty_(options_.completion.repetition_penalty.value_or(model.repetition_penalty())) {}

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

Ending Answer::finish(const Generation& generation) {
  parser_.finish();
  show(stops_.finish());
  const bool is_unfinished = options_.masks && !options_.masks->can_end(place_);
  const bool is_cut_off = generation.finish == Finish::kLength || is_unfinished;
  // A stop string that falls inside a document or a call leaves it cut off too.
  return {!is_cut_off || (stops_.stopped() && !is_unfinished), stops_.found(), reasoning_tokens_};
}

void Answer::process_logits(Logits& logits) {
  // The head is padded with rows that stand for no token.
  logits.forbid(model_.tokenizer().size(), logits.size());
  for (const TokenId token : seen_) logits.penalize(token, repetition_penalty_);
  const CompletionOptions& asked = options_.completion;
  for (const auto& [token, bias] : asked.logit_bias) logits.add(token, bias);
  for (const auto& [token, uses] : uses_)
    logits.add(token, -asked.presence_penalty - asked.frequency_penalty * static_cast<float>(uses));
  for (const auto [token, tag] : model_.tags()) {
    if (options_.forbids_calls && kReplyTags.at(tag) == "<tool_call>") logits.forbid(token);
  }
  if (options_.masks) constrain(*options_.masks, logits);
}

// A failure here must end only this answer, and not the batch that it is in.
void Answer::constrain(TokenMasks& masks, Logits& logits) try {
  const std::span<const std::uint8_t> allowed = masks.allowed(place_);
  const Tokens ends = masks.can_end(place_) ? options_.ends : Tokens();
  is_stuck_ = allowed.empty() && ends.empty();
  if (!is_stuck_) logits.mask(allowed, ends);
} catch (const GrammarTooLarge&) {
  is_stuck_ = true;
}

bool Answer::take(TokenId token, Logits& logits) {
  if (is_stuck_) return false;
  if (options_.completion.presence_penalty != 0 || options_.completion.frequency_penalty != 0) ++uses_[token];
  if (repetition_penalty_ != 1) seen_.insert(token);
  try {
    if (options_.masks) place_ = options_.masks->after(place_, token);
  } catch (const GrammarTooLarge&) {
    return false;
  }
  if (options_.alternatives) report_odds(token, logits);
  if (parser_.is_reasoning()) ++reasoning_tokens_;
  const auto tag = model_.tags().find(token);
  tag == model_.tags().end() ? parser_.add_text(model_.tokenizer().bytes_of(token)) : parser_.add_tag(tag->second);
  return !stops_.stopped() && std::ssize(message().tool_calls) < options_.most_calls;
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
