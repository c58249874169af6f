#include "tasks/chat/chat_model.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "text/reply_parser.h"

namespace gloam {
namespace {

Tokenizer read_chat_tokenizer(const OpenModel& model) {
  if (model.facts().mel_bins > 0)
    fail<UsageError>("{} is a speech recogniser; use it with `gloam transcribe`", model.path().string());
  return model.tokenizer();
}

Sampling read_advice(const OpenModel& model) {
  const Json advice = model.generation_config();
  // GLM's makers advise sampling with a top-p of 0.95. Their files do not say that they sample, and Flash's give no
  // top-p.
  const bool glm = model.streams_experts();
  if (!advice["do_sample"].boolean_or(glm)) return {};
  return {.temperature = static_cast<float>(advice["temperature"].number_or(1)),
          .top_k = advice["top_k"] ? advice["top_k"].integer(-1, std::numeric_limits<int>::max()) : 0,
          .top_p = static_cast<float>(advice["top_p"].number_or(glm ? 0.95 : 1))};
}

}  // namespace

ChatModel::ChatModel(const OpenModel& model, const std::string& format_name, Watcher& watcher)
    : facts_(model.facts()),
      tokenizer_(read_chat_tokenizer(model)),
      advice_(read_advice(model)),
      repetition_penalty_(
          static_cast<float>(std::clamp(model.generation_config()["repetition_penalty"].number_or(1), 0.1, 10.0))) {
  if (!format_name.empty()) format_ = &chat_format_named(format_name);
  try {
    if (format_ == nullptr) format_ = &model.chat_format(watcher);
  } catch (const Error& error) {
    why_no_format_ = error.what();
    return;
  }
  if (!format_->reasons_and_calls) return;
  for (const std::string_view tag : kReplyTags) tags_[tokenizer_.require(tag)] = tag;
}

const ChatFormat& ChatModel::format() const {
  if (format_ == nullptr) throw Error(why_no_format_);
  return *format_;
}

void ChatModel::check(const ChatSettings& settings, Watcher& watcher) const {
  const std::string_view name = format().name;
  if (!format().reasons_and_calls && (settings.effort || settings.keeps_reasoning || !settings.tools.empty()))
    fail<UsageError>("the chat format {} has no reasoning and no tools", name);
  if (name == "glm-5.2" && settings.effort == Effort::kLow) watcher.warn("GLM-5.2's lowest reasoning effort is high");
  if (name == "glm-5.3" && settings.effort == Effort::kNone) watcher.warn("GLM-5.3's lowest reasoning effort is low");
  format().render({}, settings);
}

Sampling ChatModel::sampling(const SamplingChoices& choices) const {
  return {.temperature = choices.temperature.value_or(advice_.temperature),
          .top_k = choices.top_k.value_or(advice_.top_k),
          .top_p = choices.top_p.value_or(advice_.top_p),
          .seed = choices.seed.value_or(std::random_device()())};
}

Tokens ChatModel::ends_of_turn() const {
  Tokens ends = facts_.tokens.eos;
  ends.push_back(tokenizer_.require(format().end_of_turn));
  if (format().reasons_and_calls) ends.push_back(tokenizer_.require("<|observation|>"));
  return ends;
}

}  // namespace gloam
