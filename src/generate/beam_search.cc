#include "generate/beam_search.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace gloam {

struct BeamSearch::Candidate {
  Index parent;
  Beam beam;
  std::optional<Finish> finish;
};

BeamSearch::BeamSearch(const Request& request, const TokenFacts& tokens, const KvCache& cache)
    : request_(request), tokens_(tokens) {
  beams_.push_back({.tokens = request.prompt, .cache = cache.fork(cache.length())});
}

std::vector<BeamSearch::Candidate> BeamSearch::candidates_after(Index beam, Logits& logits) const {
  const Beam& parent = beams_[beam];
  const auto generated = [&](const Beam& each) { return std::span(each.tokens).subspan(request_.prompt.size()); };
  if (tokens_.audio_placeholder) logits.forbid(*tokens_.audio_placeholder);
  if (request_.process_logits) request_.process_logits(generated(parent), logits);
  if (!std::isfinite(logits.best().logit))
    fail("the model's logits are not finite, so its weights are probably damaged");

  std::vector<Candidate> candidates;
  const float total = logits.log_sum_exp();
  for (const auto [token, logit] : logits.likeliest(request_.beams + 1)) {  // One may be the EOS.
    if (logit == Logits::kNever) break;
    Candidate next{beam, {parent.tokens, parent.log_probabilities, parent.score + logit - total}};
    if (std::ranges::count(request_.eos ? *request_.eos : tokens_.eos, token) > 0) {
      next.finish = Finish::kEos;
    } else {
      next.beam.tokens.push_back(token);
      next.beam.log_probabilities.push_back(logit - total);
      if (std::ssize(generated(next.beam)) >= request_.max_tokens) next.finish = Finish::kLength;
      if (request_.on_token && !request_.on_token(generated(next.beam), logits)) next.finish = Finish::kStopped;
    }
    candidates.push_back(std::move(next));
  }
  return candidates;
}

std::optional<Generation> BeamSearch::advance(const std::function<Logits&(Index)>& logits_of) {
  std::vector<Candidate> candidates;
  for (Index beam = 0; beam < std::ssize(beams_); ++beam)
    std::ranges::move(candidates_after(beam, logits_of(beam)), std::back_inserter(candidates));
  std::ranges::stable_sort(candidates, std::greater(), [](const Candidate& each) { return each.beam.score; });

  std::vector<Beam> next;
  for (auto& [parent, beam, finish] : candidates) {
    if (std::ssize(next) == request_.beams) break;
    if (!finish) {
      beam.cache = beams_[parent].cache->fork(beams_[parent].cache->length());
      next.push_back(std::move(beam));
      continue;
    }
    ++finished_;
    // One that ended by itself beats any that was cut off.
    const std::pair rank(finish == Finish::kEos, beam.score / static_cast<double>(beam.log_probabilities.size() + 1));
    if (rank <= best_rank_) continue;
    best_rank_ = rank;
    best_ = {{beam.tokens.begin() + std::ssize(request_.prompt), beam.tokens.end()}, beam.log_probabilities, *finish};
  }
  beams_ = std::move(next);
  return finished_ >= request_.beams || beams_.empty() ? std::optional(best_) : std::nullopt;
}

}  // namespace gloam
