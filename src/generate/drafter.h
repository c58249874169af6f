// Guesses the tokens after the next, with a model's draft layer or a smaller model, so that one pass can verify
// several.
#pragma once

#include <optional>

#include "graph/program.h"

namespace gloam {

// Decides by the clock whether drafting pays. A rejected draft costs nearly a whole token's experts, so that depends
// on the disk, the memory and the text. It times a spell of each way, and keeps the faster for a long stretch.
class DraftGovernor {
 public:
  bool drafts() const { return drafts_; }
  // A step that ran no prompt took this long for this many tokens.
  void record(Index tokens, double seconds);

 private:
  bool drafts_ = true;
  bool on_trial_ = false;
  Index tokens_ = 0;
  double seconds_ = 0;
  Index stretch_ = 0;
  double rate_to_beat_ = 0;
};

class Drafter {
 public:
  // A draft layer reads the model's states. A model of its own reads only tokens, and has a `context`. Both
  // models know the tokens below `vocabulary`.
  Drafter(Program& program, Index depth, std::optional<Index> context = std::nullopt, Index vocabulary = 0)
      : program_(program), depth_(depth), context_(context), vocabulary_(vocabulary) {}

  std::unique_ptr<KvCache> new_cache() { return program_.new_cache(); }
  Program& program() { return program_; }
  DraftGovernor& governor() { return governor_; }
  bool reads_states() const { return !context_; }
  Index depth() const { return governor_.drafts() ? depth_ : 0; }

  // For a draft layer. Takes in the model's `states` for the positions that `cache` lacks, each with the token that
  // came next. Then guesses at most `most` tokens to follow the last of those.
  Tokens follow(KvCache& cache, std::span<const TokenId> next_tokens, const Feed& states, Index most, Watcher& watcher);

  // The same for a model, which is given the whole sequence.
  Tokens follow(KvCache& cache, std::span<const TokenId> tokens, Index most, Watcher& watcher);

 private:
  Program& program_;
  Index depth_;
  std::optional<Index> context_;
  Index vocabulary_;
  DraftGovernor governor_;
};

}  // namespace gloam
