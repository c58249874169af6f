// The flow-matching DiT that turns speech codes into a mel. It is three graphs, by how often each must run.
#pragma once

#include "graph/graph.h"
#include "weights/checkpoint.h"

namespace gloam {

inline constexpr Index kSpeechMelBins = 80;
inline constexpr Index kFramesPerSecond = 50;
inline constexpr Index kSpeakerSize = 192;
inline constexpr Index kTimeFeatures = 256;
inline constexpr Index kFlowPositions = 4096;  // Later frames share the last one.

// Throws unless flow/config.yaml describes the network below.
void check_flow_settings(const Json& document);

// What the network is told of a time from 0 to 1.
void write_time_features(float time, std::span<float> features);

// Once for a voice. time features [steps, 256], speaker [steps, 192] -> every block's shifts, scales and gates.
void record_flow_modulation(const Checkpoint& checkpoint, Graph& graph);

// Once for an utterance. A code, a position and a row of the prompt's mel for each frame -> their share of the input
// layer, [frames, 2 width]: first with the mel, and then without it.
void record_flow_context(const Checkpoint& checkpoint, Graph& graph);

// Twice for each step. x [frames, 80], context [frames, width], one row of modulation, and how many frames each sees
// -> the velocity of x.
void record_flow_velocity(const Checkpoint& checkpoint, Graph& graph);

}  // namespace gloam
