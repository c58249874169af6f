// What the generation loop is asked, and what it gives back.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>

#include "generate/prefix.h"
#include "generate/sampler.h"

namespace gloam {

enum class Finish : std::uint8_t {
  kEos,
  kLength,   // The request's cap or the model's context.
  kStopped,  // By its own on_token.
};

struct Generation {
  Tokens tokens;                         // Without the EOS.
  std::vector<float> log_probabilities;  // Of each, if the request asked.
  Finish finish = Finish::kEos;
  Index reused = 0;  // Of the prompt's tokens, those that another request had run.
  Index drafted = 0;
  Index accepted = 0;
};

struct Request {
  Tokens prompt;
  Tensor audio;  // An encoder's rows, if the model takes sound.
  Index max_tokens = std::numeric_limits<int>::max();
  Sampling sampling;
  // Above 1, a beam search takes the place of sampling, for a model without a draft layer. The two callbacks on tokens
  // then see each beam in turn.
  Index beams = 1;
  bool keeps_log_probabilities = false;
  std::optional<Tokens> eos;  // Replaces the model's list.
  Prefix* prefix = nullptr;   // For requests without audio. It is updated, and must outlive the request.

  // Changes the logits before each choice.
  std::function<void(std::span<const TokenId> generated, Logits& logits)> process_logits;
  // Sees each token but the EOS, with the logits that it was chosen from. Returning false ends the request.
  std::function<bool(std::span<const TokenId> generated, Logits& logits)> on_token;
  // While it returns true, the request keeps its cache but leaves its place in the batch to the next.
  std::function<bool()> is_paused;
  // May submit further requests.
  std::function<void(Generation)> on_finish;
};

}  // namespace gloam
