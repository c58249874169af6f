// A checkpoint, described as graphs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "graph/graph.h"
#include "graph/token_facts.h"
#include "weights/checkpoint.h"

namespace gloam {

enum class Family : std::uint8_t { kLlama, kWhisper, kGlmAsr, kGlm5 };

// What tasks need to know of a model besides its graphs.
struct ModelFacts {
  Family family = Family::kLlama;
  std::string architecture;
  TokenFacts tokens;
  Index vocabulary = 0;  // The width of the logits.
  Index context = 0;     // The decoder's positions.
  Index mel_bins = 0;    // 0 for a model that does not hear.
  Index frames_per_audio_row = 0;
};

//          encoder              embedding                   decoder
// Llama                                                     ids -> logits
// Whisper  mel -> states                                    ids, states -> logits
// GLM-ASR  mel -> audio rows    ids, audio rows -> embeds   embeds -> logits
// GLM-5                                                     ids -> logits, states
struct Model {
  ModelFacts facts;
  std::optional<Graph> encoder;
  std::optional<Graph> embedding;
  Graph decoder{"decoder"};
  std::optional<Graph> draft;         // next ids, states -> logits of the ids after those, states
  std::vector<std::string> warnings;  // For whoever runs it.

  // Those that are present, in the order in which they run.
  std::vector<const Graph*> graphs() const;
};

// Reads the facts from a folder's config.json and generation_config.json. Throws for an architecture that gloam lacks.
ModelFacts read_model_facts(const Json& config, const Json& generation_config);

Model describe_model(const Checkpoint& checkpoint);

}  // namespace gloam
