#include "tasks/speak/options.h"

namespace gloam {

void SpeakOptions::check() const {
  if (least_codes_per_token > most_codes_per_token) throw OptionError("--min-ratio is above --max-ratio", "min_ratio");
}

Options options_of(SpeakOptions& options) {
  using namespace option;
  Sampling& sampling = options.sampling;
  Sampling::Repetition& repetition = sampling.repetition ? *sampling.repetition : sampling.repetition.emplace();
  return {
      number("speed", options.speed, 0.25, 4, "From 0.25 to 4"),
      number("noise", options.noise, 0, 2, "Of a Piper voice: how much its takes vary"),
      choice("stream_by", options.streaming, {"pieces", "chunks"}, "chunks start sooner, for more work")
          .flagged("stream"),
      integer("steps", options.steps, 1, 100, "Of the flow"),
      seed(sampling.seed, "Another gives another take"),
      number("temperature", sampling.temperature, 0, 100, "Of the choice of speech codes"),
      integer("top_k", sampling.top_k, 0, kMostTokens, "Sample among this many codes; 0 for all"),
      number("top_p", sampling.top_p, 0, 1, "Sample within this much probability"),
      integer("repeat_window", repetition.window, 0, 8192, "Recent codes that a repeat is sought in"),
      number("repeat_threshold", repetition.threshold, 0, 1, "The share of them at which it is drawn again"),
      number("min_ratio", options.least_codes_per_token, 0, 1000, "Fewest codes for each text token"),
      number("max_ratio", options.most_codes_per_token, 0, 1000, "Most codes for each text token")
          .over_http_at_most(20),
      integer("max_new_tokens", options.max_codes, 1, 2048, "Most codes for each piece").by_default("by --max-ratio"),
  };
}

}  // namespace gloam
