// The two small networks that are built into gloam: Silero VAD, which finds speech, and Resemblyzer's speaker encoder.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace gloam {

// A network's weights by name. A convolution's are in time-major order.
using NamedWeights = std::function<Weight(const std::string& name)>;

// [rows, 256] samples -> [rows, 258]: the real and then the imaginary parts of their spectrum.
Graph silero_spectrum(const NamedWeights& weights);
// Each sequence is four rows of magnitudes, for 32 ms -> one row of features.
Graph silero_encoder(const NamedWeights& weights);
// (features, state) -> the next state, and the logit of speech.
Graph silero_step(const NamedWeights& weights);

// (40 mel energies, state) -> the next state, and the embedding of the frames so far, not yet of length one.
Graph resemblyzer_step(const NamedWeights& weights);

}  // namespace gloam
