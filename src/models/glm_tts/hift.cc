#include "models/glm_tts/hift.h"

#include <array>

#include "models/glm_tts/flow.h"
#include "models/layers/layers.h"
#include "weights/derived.h"

namespace gloam {
namespace {

constexpr Index kHarmonics = 9;
constexpr Index kSpectrumChannels = 18;
constexpr Index kPitchLayers = 5;
constexpr Index kEndTaps = 7;
constexpr Index kPhaseTaps = 3;  // No upsampling kernel reaches more than one row to each side.
constexpr std::array<Index, 3> kBlockTaps = {3, 7, 11};
constexpr std::array<Index, 3> kDilations = {1, 3, 5};

struct Stage {
  Index stride;
  Index kernel;
  Index source_stride;  // The product of the later strides.
  Index source_block_taps;
};
constexpr std::array<Stage, 3> kStages = {{{8, 16, 15, 7}, {5, 11, 3, 7}, {3, 7, 1, 11}}};

constexpr const char* kLengths = "parametrizations.weight.original0";
constexpr const char* kDirections = "parametrizations.weight.original1";

Weight normed_weight(const Scope& module, const Shape& shape) {
  return with_lengths(module.parameter(kDirections, shape), module.parameter(kLengths, {shape[0], 1, 1}));
}

Value normed_conv(const Scope& module, Value x, Index outputs, Index taps, Index dilation = 1) {
  return conv(x, {{normed_weight(module, {outputs, x.channels(), taps}), module.bias(outputs)}, taps, 1, dilation});
}

Value upsample(const Scope& module, Value x, const Stage& stage) {
  const Index outputs = x.channels() / 2;
  Weight weight =
      as_phases(normed_weight(module, {x.channels(), outputs, stage.kernel}), stage.kernel, stage.stride, kPhaseTaps);
  Weight bias = joined(module.prefix() + ".bias", std::vector(stage.stride, module.bias(outputs)));
  return unfold(conv(x, {{std::move(weight), std::move(bias)}, kPhaseTaps}), stage.stride);
}

Value downsample(const Scope& module, Value x, Index outputs, Index stride) {
  const Index taps = stride == 1 ? 1 : 2 * stride;
  return conv(x, {{module.weight({outputs, x.channels(), taps}), module.bias(outputs)}, taps, stride, 1, stride / 2});
}

Value residual_block(const Scope& module, Value x, Index taps) {
  const Index size = x.channels();
  for (Index j = 0; j < std::ssize(kDilations); ++j) {
    Value y = snake(x, (module / "activations1" / j).parameter("alpha", {size}));
    y = normed_conv(module / "convs1" / j, y, size, taps, kDilations[j]);
    y = snake(y, (module / "activations2" / j).parameter("alpha", {size}));
    x = x + normed_conv(module / "convs2" / j, y, size, taps);
  }
  return x;
}

}  // namespace

void record_hift_pitch(const Checkpoint& checkpoint, Graph& graph) {
  const Scope predictor(checkpoint, "f0_predictor");
  const Index width = (predictor / "classifier").extent("weight", 1);
  Value x = graph.input("mel", "frames", kSpeechMelBins);
  for (Index index = 0; index < kPitchLayers; ++index)
    x = activate(normed_conv(predictor / "condnet" / (2 * index), x, width, 3), Activation::kElu);
  graph.output("pitch", linear(predictor / "classifier", x, 1));
}

void record_hift_source(const Checkpoint& checkpoint, Graph& graph) {
  const Value harmonics = graph.input("harmonics", "samples", kHarmonics);
  graph.output("source", activate(linear(Scope(checkpoint, "m_source.l_linear"), harmonics, 1), Activation::kTanh));
}

void record_hift_filter(const Checkpoint& checkpoint, Graph& graph) {
  const auto module = [&](const char* name) { return Scope(checkpoint, name); };
  const Value mel = graph.input("mel", "frames", kSpeechMelBins);
  const Value source = graph.input(
      "source_spectrum", derived_space(mel, kStages[0].stride * kStages[0].source_stride, 1), kSpectrumChannels);

  Value x = normed_conv(module("conv_pre"), mel, module("conv_pre").extent(kDirections, 0), kEndTaps);
  for (Index i = 0; i < std::ssize(kStages); ++i) {
    const Stage& stage = kStages[i];
    x = upsample(module("ups") / i, leaky_relu(x, 0.1F), stage);
    if (&stage == &kStages.back()) x = reflect_start(x);
    const Value near_source = downsample(module("source_downs") / i, source, x.channels(), stage.source_stride);
    x = x + residual_block(module("source_resblocks") / i, near_source, stage.source_block_taps);

    Value sum;
    for (Index j = 0; j < std::ssize(kBlockTaps); ++j) {
      const Value block = residual_block(module("resblocks") / (i * std::ssize(kBlockTaps) + j), x, kBlockTaps[j]);
      sum = sum ? sum + block : block;
    }
    x = sum * (1.0F / kBlockTaps.size());
  }
  graph.output("spectrum", normed_conv(module("conv_post"), leaky_relu(x, 0.01F), kSpectrumChannels, kEndTaps));
}

}  // namespace gloam
