// Follows the few likeliest continuations of a prompt at once, each with its own fork of the KV cache.
#pragma once

#include "generate/request.h"
#include "graph/token_facts.h"

namespace gloam {

class BeamSearch {
 public:
  struct Beam {
    Tokens tokens;  // The prompt, and then what has been generated. The cache lacks only the last.
    std::vector<float> log_probabilities;
    double score = 0;
    std::unique_ptr<KvCache> cache;
  };

  // `cache` holds the whole prompt. The request must outlive the search.
  BeamSearch(const Request& request, const TokenFacts& tokens, const KvCache& cache);

  std::span<const Beam> beams() const { return beams_; }

  // Takes the logits that follow each beam. At the end, it gives the beam with the best score for its length.
  std::optional<Generation> advance(const std::function<Logits&(Index beam)>& logits_of);

 private:
  struct Candidate;
  std::vector<Candidate> candidates_after(Index beam, Logits& logits) const;

  const Request& request_;
  const TokenFacts& tokens_;
  std::vector<Beam> beams_;
  Index finished_ = 0;
  Generation best_;
  std::pair<bool, double> best_rank_ = {false, -std::numeric_limits<double>::infinity()};
};

}  // namespace gloam
