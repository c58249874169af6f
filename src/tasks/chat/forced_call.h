// Makes a GLM model's answer start with a well-formed call of one of some tools, once it has done reasoning.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/logits.h"
#include "text/tokenizer.h"

namespace gloam {

class ForcedCall {
 public:
  ForcedCall(const Tokenizer& tokenizer, const std::vector<std::string>& names, bool starts_in_reasoning);

  // Rules out the tokens that cannot come next. `ends` are those that would end the answer.
  void process_logits(Logits& logits, const Tokens& ends) const;
  void take(TokenId token);

 private:
  enum class Place : std::uint8_t { kReasoning, kBefore, kName, kKey, kAfterKey, kValue, kAfterValue, kDone };

  // What may come next: tags, and in a name its tokens.
  Tokens choices() const;

  const Tokenizer* tokenizer_;
  std::vector<Tokens> names_;  // What is left of those that are still possible.
  Place place_;
};

}  // namespace gloam
