// Modules and settings that several models share.
#pragma once

#include <vector>

#include "base/json.h"
#include "graph/record.h"
#include "weights/checkpoint.h"

namespace gloam {

enum class Bias : bool { kWithout, kWith };

// nn.Linear, nn.LayerNorm and nn.RMSNorm, with the parameters found under `module`.
Value linear(const Scope& module, Value x, Index outputs, Bias bias = Bias::kWith,
             Precision least_precision = Precision::kInt4);
Value sensitive_linear(const Scope& module, Value x, Index outputs, Bias bias);
Value layer_norm(const Scope& module, Value x);
Value rms_norm(const Scope& module, Value x, float epsilon);

// down(activation(gate x) * (up x))
Value gated_feed_forward(const Scope& module, Value x, Index size, Activation activation, Bias bias);

// A decoder's layers, apart from the one that drafts.
struct Trunk {
  Index layers;
  bool has_draft_layer;
  float norm_epsilon;

  // After the last layer's attention, only the rows whose logits are wanted go on, unless a draft layer reads them all.
  bool narrows_in(Index layer) const { return layer + 1 == layers && !has_draft_layer; }
};

// What a multi-token prediction (MTP) layer reads: the ids at t + 1, joined with the model's states at t.
Value draft_layer_input(Graph& graph, const Scope& layer, const Weight& table, float norm_epsilon);

// A checkpoint's lm_head, or the table if its config ties the two and it stores no head.
Weight head_or_table(const Checkpoint& checkpoint, const Weight& table);

// The logits of the rows that the caller chooses. An error here lands on the result undamped, so no int4.
Value language_model_head(Value x, const Weight& weight);

// Throws if the checkpoint is deeper than its config says: running only some of its layers would give nonsense.
void expect_no_more_layers(const Scope& layers, Index count);

// An activation by its name in transformers.
Activation read_activation(const Json& name, Activation fallback);

inline constexpr Index kMaxLayers = 1024;

inline Index layer_count(const Json& layers) { return layers.integer(1, kMaxLayers); }

// The size of each head, given the config's count of heads.
Index head_size_of(Index hidden_size, const Json& heads);

}  // namespace gloam
