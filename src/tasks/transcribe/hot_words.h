// Makes a decoder likelier to write given names and terms.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/logits.h"
#include "text/tokenizer.h"

namespace gloam {

// Starting a phrase gets a small bonus, which settles close calls only. Going on with one gets a large one.
class HotWords {
 public:
  HotWords(const std::vector<std::string>& phrases, const Tokenizer& tokenizer);

  void bias(std::span<const TokenId> generated, Logits& logits) const;

 private:
  struct Spelling {
    Tokens tokens;
    bool only_at_start;  // It lacks the space that would part it from a word before.
  };

  std::vector<Spelling> spellings_;
};

}  // namespace gloam
