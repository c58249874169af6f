// HiFT, the vocoder: it predicts the pitch, makes a harmonic source of it, and filters that by the mel. The steps
// between its three graphs have no weights, and are in audio/excitation.h.
#pragma once

#include "graph/graph.h"
#include "weights/checkpoint.h"

namespace gloam {

// How many frames to each side the filter's output depends on.
inline constexpr Index kFilterReach = 15;

// mel [frames, 80] -> [frames, 1], whose magnitude is the pitch in Hz.
void record_hift_pitch(const Checkpoint& checkpoint, Graph& graph);

// harmonics [samples, 9] -> source [samples, 1]
void record_hift_source(const Checkpoint& checkpoint, Graph& graph);

// mel [frames, 80], the source's spectrum [120 frames + 1, 18] -> as many rows of 9 log magnitudes and 9 phases.
void record_hift_filter(const Checkpoint& checkpoint, Graph& graph);

}  // namespace gloam
