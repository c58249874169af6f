// What is needed to prompt a language model and to read its answers, apart from its weights.
#pragma once

#include <map>

#include "generate/sampler.h"
#include "runtime/open_model.h"
#include "tasks/chat/options.h"
#include "text/chat_format.h"

namespace gloam {

// The format that the model's chat template renders. Throws if that is none that gloam knows.
const ChatFormat& chat_format_for(const OpenModel& model, Watcher& watcher);

// Any number of threads may use one.
class ChatModel {
 public:
  // An empty `format_name` is the checkpoint's own. One that is unknown is an error only once the format is needed.
  ChatModel(const OpenModel& model, const std::string& format_name, Watcher& watcher);

  const ModelFacts& facts() const { return facts_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const ChatFormat& format() const;

  // Throws for settings that the format lacks, and warns of those that it can only come near.
  void check(const ChatSettings& settings, Watcher& watcher) const;

  Sampling sampling(const SamplingChoices& choices) const;
  float repetition_penalty() const { return repetition_penalty_; }

  // The model's EOS list, and whatever else ends a turn.
  Tokens ends_of_turn() const;

  // Those of kReplyTags, if the format has them.
  const std::map<TokenId, std::string_view>& tags() const { return tags_; }

 private:
  const ModelFacts& facts_;
  Tokenizer tokenizer_;
  const ChatFormat* format_ = nullptr;
  std::string why_no_format_;
  std::map<TokenId, std::string_view> tags_;
  Sampling advice_;
  float repetition_penalty_;
};

}  // namespace gloam
