#include "models/glm_tts/flow.h"

#include <cmath>

#include "base/error.h"
#include "models/layers/layers.h"
#include "weights/derived.h"

namespace gloam {
namespace {

constexpr Index kHeadSize = 64;
constexpr Index kCodeTaps = 7;
constexpr Index kPositionTaps = 31;
constexpr Index kPositionGroups = 16;
constexpr Index kVectorsPerBlock = 6;
constexpr float kEpsilon = 1e-6F;
constexpr float kLongestWave = 10000;

// No config states the sizes, so the tensors do.
struct Flow {
  explicit Flow(const Checkpoint& checkpoint)
      : root(checkpoint, "estimator"),
        blocks(root / "transformer_blocks"),
        width((root / "proj_out").extent("weight", 1)),
        code_width((root / "text_emb_layer.text_embed").extent("weight", 1)),
        depth(blocks.count_children("attn.to_q.weight")) {}

  // Its columns are those of x, of the prompt's mel and of the codes.
  Weight input_layer(Index first, Index count) const {
    return columns_of((root / "emb_concator.proj").weight({width, 2 * kSpeechMelBins + code_width}), first, count);
  }

  Scope root;
  Scope blocks;
  Index width;
  Index code_width;
  Index depth;
};

float frequency(Index channel, Index channels) {
  return 1 / std::pow(kLongestWave, static_cast<float>(2 * channel) / static_cast<float>(channels));
}

Weight position_table(Index channels) {
  return weight_by_rows("code_positions", kFlowPositions, channels, [=](Index position, std::span<float> row) {
    for (Index j = 0; j < channels / 2; ++j) {
      const float angle = static_cast<float>(position) * frequency(j, channels);
      row[j] = std::cos(angle);
      row[channels / 2 + j] = std::sin(angle);
    }
  });
}

Value grouped_conv(const Scope& module, Value x, Index taps, Index groups) {
  const Index size = x.channels();
  return conv(
      x, {{.weight = module.weight({size, size / groups, taps}), .bias = module.bias(size), .heads = groups}, taps});
}

// ConvNeXt V2.
Value code_block(const Scope& module, Value x) {
  const Index size = x.channels();
  Value y = grouped_conv(module / "dwconv", x, kCodeTaps, size);
  y = layer_norm(y, (module / "norm").weight({size}), (module / "norm").bias(size), kEpsilon);
  y = activate(linear(module / "pwconv1", y, 2 * size), Activation::kGelu);
  y = response_norm(
      y, {module.parameter("grn.gamma", {1, 1, 2 * size}), module.parameter("grn.beta", {1, 1, 2 * size}), kEpsilon});
  return x + linear(module / "pwconv2", y, size);
}

Value self_attention(const Scope& module, Value x, Value angles, Value visible) {
  const Index size = x.channels();
  Value queries = linear(module / "to_q", x, size);
  Value keys = linear(module / "to_k", x, size);
  const Value values = linear(module / "to_v", x, size);
  // The model was trained with its rotation applied before the heads are split, so only head 0 turns.
  queries = rope(queries, angles, size, Pairing::kAdjacent);
  keys = rope(keys, angles, size, Pairing::kAdjacent);
  return linear(module / "to_out.0", attention(queries, keys, values, kHeadSize, CacheMode::kNone, visible), size);
}

Value feed_forward(const Scope& module, Value x) {
  const Value expanded = activate(linear(module / "ff.0.0", x, 2 * x.channels()), Activation::kGeluTanh);
  return linear(module / "ff.2", expanded, x.channels());
}

}  // namespace

void check_flow_settings(const Json& document) {
  const Json flow = document["flow"];
  const auto expect = [&](const char* key, bool holds, std::string_view wanted) {
    if (!holds) flow[key].reject(fmt::format("must be {}, as in the published GLM-TTS", wanted));
  };
  // The fallbacks are those of the class that the file would be read into.
  expect("spkr_emb_adaLN", flow["spkr_emb_adaLN"].boolean_or(false), "True");
  expect("speech_token_cfg", !flow["speech_token_cfg"].boolean_or(true), "False");
  expect("remove_spkr_concat_condition", flow["remove_spkr_concat_condition"].boolean_or(false), "True");
  expect("use_wavlm_emb", !flow["use_wavlm_emb"].boolean_or(false), "False");
  expect("t_scheduler", flow["t_scheduler"].string_or("cosine") == "cosine", "cosine");
  expect("mel_dim", flow["mel_dim"].number_or(80) == kSpeechMelBins, "80");
  expect("mel_framerate", flow["mel_framerate"].number_or(86) == kFramesPerSecond, "50");
  expect("input_frame_rate", flow["input_frame_rate"].number_or(12.5) == 25, "25");
}

void write_time_features(float time, std::span<float> features) {
  constexpr Index kWaves = kTimeFeatures / 2;
  const auto decay = static_cast<float>(std::log(double{kLongestWave}) / (kWaves - 1));
  for (Index j = 0; j < kWaves; ++j) {
    const float angle = 1000 * time * std::exp(static_cast<float>(j) * -decay);
    features[j] = std::sin(angle);
    features[kWaves + j] = std::cos(angle);
  }
}

void record_flow_modulation(const Checkpoint& checkpoint, Graph& graph) {
  const Flow flow(checkpoint);
  const Scope mlp = flow.root / "time_embed.time_mlp";
  const Value features = graph.input("time_features", "steps", kTimeFeatures);
  const Value speaker = graph.input("speaker", "steps", kSpeakerSize);
  const Value time = linear(mlp / 2, activate(linear(mlp / 0, features, flow.width), Activation::kSilu), flow.width);
  const Value z = activate(concatenate(time, speaker), Activation::kSilu);

  std::vector<Weight> weights;
  std::vector<Weight> biases;
  const auto add = [&](const Scope& module, Index vectors) {
    weights.push_back(module.weight({vectors * flow.width, z.channels()}));
    biases.push_back(module.bias(vectors * flow.width));
  };
  for (Index index = 0; index < flow.depth; ++index) add(flow.blocks / index / "attn_norm.linear", kVectorsPerBlock);
  add(flow.root / "norm_out.linear", 2);
  graph.output("modulation", linear(z, stacked("modulation.weight", weights), joined("modulation.bias", biases)));
}

void record_flow_context(const Checkpoint& checkpoint, Graph& graph) {
  const Flow flow(checkpoint);
  const Scope table = flow.root / "text_emb_layer.text_embed";
  const Scope blocks = flow.root / "text_emb_layer.text_blocks";
  const Value codes = graph.input_ids("codes", "frames");
  const Value positions = graph.input_ids("positions", "frames");
  const Value prompt = graph.input("prompt_mel", "frames", kSpeechMelBins);

  Value e = embed(codes, table.weight({table.extent("weight", 0), flow.code_width}));
  e = e + embed(positions, position_table(flow.code_width));
  for (Index index = 0; index < blocks.count_children("dwconv.weight"); ++index) e = code_block(blocks / index, e);
  const Value without_prompt = linear(named(e, "code_features"), flow.input_layer(2 * kSpeechMelBins, flow.code_width),
                                      (flow.root / "emb_concator.proj").bias(flow.width));
  const Value with_prompt = without_prompt + linear(prompt, flow.input_layer(kSpeechMelBins, kSpeechMelBins));
  graph.output("context", concatenate(with_prompt, without_prompt));
}

void record_flow_velocity(const Checkpoint& checkpoint, Graph& graph) {
  const Flow flow(checkpoint);
  const Value x = graph.input("x", "frames", kSpeechMelBins);
  const Value context = graph.input("context", "frames", flow.width);
  const Value modulation = graph.input_vector("modulation", (kVectorsPerBlock * flow.depth + 2) * flow.width);
  const Value visible = graph.input_ids("visible", "frames");
  Index vectors = 0;
  const auto next_vector = [&] { return channels_of(modulation, vectors++ * flow.width, flow.width); };

  // The two layers that touch x itself are small, and what they round off would be heard.
  Value h = context + linear(x, flow.input_layer(0, kSpeechMelBins), {}, Precision::kF32);
  const Scope convs = flow.root / "emb_concator.conv_pos_embed.conv1d";
  const Value nearby = activate(grouped_conv(convs / 0, h, kPositionTaps, kPositionGroups), Activation::kMish);
  h = h + activate(grouped_conv(convs / 2, nearby, kPositionTaps, kPositionGroups), Activation::kMish);

  std::vector<float> frequencies(kHeadSize / 2);
  for (Index j = 0; j < kHeadSize / 2; ++j) frequencies[j] = frequency(j, kHeadSize);
  const Value angles = rotary_angles(h, frequencies);
  const auto add_branch = [&](const auto& branch) {
    const Value shift = next_vector();
    const Value scale = next_vector();
    const Value gate = next_vector();
    h = h + branch(modulated_norm(h, scale, shift, kEpsilon)) * gate;
  };
  for (Index index = 0; index < flow.depth; ++index) {
    add_branch([&](Value y) { return self_attention(flow.blocks / index / "attn", y, angles, visible); });
    add_branch([&](Value y) { return feed_forward(flow.blocks / index / "ff", y); });
  }
  const Value scale = next_vector();
  const Value shift = next_vector();
  graph.output("velocity", linear(flow.root / "proj_out", modulated_norm(h, scale, shift, kEpsilon), kSpeechMelBins,
                                  Bias::kWith, Precision::kF32));
}

}  // namespace gloam
