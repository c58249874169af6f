// One face for the three ways in which a model turns tokens, and perhaps audio, into logits.
#pragma once

#include <vector>

#include "generate/drafter.h"
#include "graph/program.h"
#include "graph/token_facts.h"

namespace gloam {

struct Drafting {
  Drafter* drafter = nullptr;
  // If set, tokens are also drafted by lookup, where they have this chance of being right. It is about what one more
  // row costs, as a share of a pass.
  std::optional<double> lookup_chance;
};

class Decoder {
 public:
  // The next tokens of one sequence.
  struct Chunk {
    std::span<const TokenId> tokens;  // The whole sequence up to the chunk's end. The cache holds the start of it.
    const Tensor* audio;              // The encoder's rows for the sequence, which may be none.
    KvCache* cache;
    Index logit_rows;  // For how many of the last tokens logits are wanted.
  };

  // With an `embedding`, audio rows replace the placeholder tokens. Without, the decoder attends to them.
  Decoder(Program* embedding, Program& decoder, TokenFacts tokens, Index context, Drafting drafting = {})
      : embedding_(embedding), decoder_(decoder), tokens_(std::move(tokens)), context_(context), drafting_(drafting) {}

  const TokenFacts& tokens() const { return tokens_; }
  Index context() const { return context_; }
  Drafter* drafter() const { return drafting_.drafter; }
  std::optional<double> lookup_chance() const { return drafting_.lookup_chance; }
  std::unique_ptr<KvCache> new_cache() { return decoder_.new_cache(); }
  Program& program() { return decoder_; }

  // The rows of work that a sequence's first chunk brings on top of its tokens.
  Index setup_rows(const Tensor& audio) const { return embedding_ == nullptr ? audio.rows : 0; }

  void run(std::span<const Chunk> chunks, Watcher& watcher, const Tracer& tracer = {});

  // One of the logit rows of a chunk of the last run.
  Logits& logits(Index chunk, Index row) { return decoder_.logits(chunk, row); }
  // [rows, hidden], for the drafter.
  Feed states(Index chunk) { return decoder_.pass_on(chunk, 1); }

 private:
  Feed audio_for(const Chunk& chunk) const;

  Program* embedding_;
  Program& decoder_;
  TokenFacts tokens_;
  Index context_;
  Drafting drafting_;
  std::vector<Sequence> batch_;
};

}  // namespace gloam
