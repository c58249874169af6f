#include "tasks/chat/answer.h"

#include <algorithm>
#include <ranges>

namespace gloam {
namespace {

constexpr float kNever = -std::numeric_limits<float>::infinity();

}  // namespace

Answer::Answer(const ChatModel& model, AnswerOptions options, AnswerSink sink)
    : model_(model),
      options_(std::move(options)),
      sink_(std::move(sink)),
      stops_(options_.stops),
      parser_(options_.starts_in_reasoning, options_.tools,
              {sink_.reply.on_reasoning, [this](std::string_view text) { show(stops_.add(text)); },
               [this](const ToolCall& call) {
                 show(stops_.finish());
                 sink_.reply.on_tool_call(call);
               }}),
      repetition_penalty_(options_.repetition_penalty.value_or(model.repetition_penalty())) {
  if (!options_.must_call.empty())
    forced_call_.emplace(model.tokenizer(), options_.must_call, options_.starts_in_reasoning);
}

Request Answer::request(Tokens prompt) {
  if (repetition_penalty_ != 1) seen_.insert(prompt.begin(), prompt.end());
  return {.prompt = std::move(prompt),
          .max_tokens = options_.max_tokens,
          .sampling = options_.sampling,
          .eos = options_.ends,
          .steer = [this](std::span<const TokenId> /*generated*/, std::span<float> logits) { steer(logits); },
          .on_token = [this](std::span<const TokenId> generated,
                             std::span<const float> logits) { return take(generated.back(), logits); }};
}

bool Answer::finish(const Generation& generation) {
  parser_.finish();
  show(stops_.finish());
  return generation.finish != Finish::kLength || stops_.stopped();
}

void Answer::steer(std::span<float> logits) const {
  // The head is padded with rows that stand for no token.
  std::ranges::fill(logits.subspan(std::min(model_.tokenizer().size(), std::ssize(logits))), kNever);
  for (const TokenId token : seen_) logits[token] *= logits[token] < 0 ? repetition_penalty_ : 1 / repetition_penalty_;
  for (const auto& [token, bias] : options_.bias) logits[token] += bias;
  for (const auto& [token, uses] : uses_)
    logits[token] -= options_.presence_penalty + options_.frequency_penalty * static_cast<float>(uses);
  if (options_.most_calls == 0 && !model_.tags().empty()) logits[model_.tokenizer().require("<tool_call>")] = kNever;
  if (forced_call_) forced_call_->steer(logits, options_.ends);
}

bool Answer::take(TokenId token, std::span<const float> logits) {
  if (options_.presence_penalty != 0 || options_.frequency_penalty != 0) ++uses_[token];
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

void Answer::report_odds(TokenId token, std::span<const float> logits) const {
  Tokens likeliest(std::min(options_.alternatives.value_or(0), std::ssize(logits)));
  const auto likelier = [&](TokenId a, TokenId b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; };
  std::ranges::partial_sort_copy(std::views::iota(0, static_cast<TokenId>(logits.size())), likeliest, likelier);
  const float total = log_sum_exp(logits);
  std::vector<TokenOdds> odds = {{token, logits[token] - total}};
  for (const TokenId other : likeliest) {
    if (logits[other] > kNever) odds.push_back({other, logits[other] - total});
  }
  sink_.on_odds(odds);
}

void Answer::show(const std::string& content) const {
  if (!content.empty()) sink_.reply.on_content(content);
}

}  // namespace gloam
