// What is needed to prompt a language model and to read its answers, apart from its weights.
#pragma once

#include <map>
#include <mutex>

#include "generate/sampler.h"
#include "runtime/open_model.h"
#include "tasks/chat/options.h"
#include "text/chat/chat_format.h"
#include "text/grammar/token_masks.h"

namespace gloam {

// Any number of threads may use one.
class ChatModel {
 public:
  // An empty `format_name` is the checkpoint's own template. One that cannot be used is an error only once it is
  // needed.
  ChatModel(const OpenModel& model, const std::string& format_name, Watcher& watcher);

  const ModelFacts& facts() const { return facts_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const ChatFormat& format() const;
  // Where the format comes from, and what it can do.
  std::string describe_format() const;

  bool reasons() const { return format_ && format_->reasons(); }
  const ReplySyntax& syntax() const { return syntax_; }
  // The tokens among kReplyTags that the syntax uses, with their places there.
  const std::map<TokenId, std::size_t>& tags() const { return tags_; }
  // With those tags as their bytes. It is made on first use.
  const TokenTrie& trie() const;

  // Warns of settings that the format can only come near.
  void check(const ChatSettings& settings, Watcher& watcher) const;

  Sampling sampling(const SamplingChoices& choices) const;
  // The temperature and top-p for an answer without reasoning, if they are others.
  std::optional<std::pair<float, float>> without_reasoning() const { return without_reasoning_; }
  float repetition_penalty() const { return repetition_penalty_; }

  // The model's EOS list, and whatever else ends a turn.
  const Tokens& ends_of_turn() const { return ends_of_turn_; }

 private:
  void choose_format(const OpenModel& model, std::string name, Watcher& watcher);
  void bind_tokens(const ChatFormat& format);

  const ModelFacts& facts_;
  Tokenizer tokenizer_;
  std::optional<ChatFormat> format_;
  std::string format_name_;
  std::string why_no_format_;
  ReplySyntax syntax_{call_syntaxes().front(), false, {}};
  std::map<TokenId, std::size_t> tags_;
  Tokens ends_of_turn_;
  Sampling advice_;
  std::optional<std::pair<float, float>> without_reasoning_;
  float repetition_penalty_;
  mutable std::once_flag trie_made_;
  mutable std::unique_ptr<TokenTrie> trie_;
};

}  // namespace gloam
