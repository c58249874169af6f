#include "cuda/invented.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "models/model.h"

namespace gloam::cuda {
namespace {

// Uniform values, of a size that keeps a signal's. Vectors other than biases lie about one.
StoredTensor invent(const std::string& name, const Shape& shape) {
  const Index count = std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies());
  const Index fan_in = count / shape[0];
  const float mean = fan_in == 1 && !name.ends_with("bias") ? 0.8F : 0;
  const float reach = fan_in == 1 ? 0.2F : std::sqrt(3 / static_cast<float>(fan_in));
  const auto read = [=, seed = std::hash<std::string>()(name)](Index offset, void* out, Index bytes) {
    for (Index i = 0; i < bytes / 4; ++i) {
      auto bits = static_cast<std::uint32_t>((seed + offset / 4 + i) * 0x9E3779B1);
      bits = (bits ^ bits >> 15) * 0x85EBCA6B;
      bits = (bits ^ bits >> 13) * 0xC2B2AE35;
      static_cast<float*>(out)[i] = mean + reach * 0x1p-31F * static_cast<float>(static_cast<std::int32_t>(bits));
    }
  };
  return {.name = name, .element = Element::kF32, .shape = shape, .count = count, .read_bytes = read};
}

struct Layers {
  void linear(const std::string& name, const Shape& shape) {
    tensors.push_back(invent(name + ".weight", shape));
    tensors.push_back(invent(name + ".bias", {shape[0]}));
  }

  void normed_conv(const std::string& name, const Shape& shape, Index outputs) {
    tensors.push_back(invent(name + ".parametrizations.weight.original0", {shape[0], 1, 1}));
    tensors.push_back(invent(name + ".parametrizations.weight.original1", shape));
    tensors.push_back(invent(name + ".bias", {outputs}));
  }

  void residual_block(const std::string& name, Index size, Index taps) {
    for (const char* part : {"1.0", "1.1", "1.2", "2.0", "2.1", "2.2"}) {
      normed_conv(name + ".convs" + part, {size, size, taps}, size);
      tensors.push_back(invent(name + ".activations" + part + ".alpha", {size}));
    }
  }

  std::vector<StoredTensor> tensors;
};

}  // namespace

Checkpoint invented_model(std::string_view config) {
  const Checkpoint imagined(Json::parse(config, "the config"));
  describe_model(imagined);
  std::vector<StoredTensor> tensors;
  for (const auto& [name, tensor] : imagined.tensors()) tensors.push_back(invent(name, tensor.shape));
  return {{}, tensors, "", imagined.config()};
}

Checkpoint invented_flow(Index width, Index layers) {
  constexpr Index kCodeWidth = 512;
  Layers flow;
  flow.linear("estimator.text_emb_layer.text_embed", {1, kCodeWidth});
  flow.linear("estimator.emb_concator.proj", {width, 160 + kCodeWidth});
  for (const char* index : {"0", "2"})
    flow.linear(fmt::format("estimator.emb_concator.conv_pos_embed.conv1d.{}", index), {width, width / 16, 31});
  for (Index index = 0; index < layers; ++index) {
    const std::string block = fmt::format("estimator.transformer_blocks.{}.", index);
    for (const char* name : {"to_q", "to_k", "to_v", "to_out.0"}) flow.linear(block + "attn." + name, {width, width});
    flow.linear(block + "ff.ff.0.0", {2 * width, width});
    flow.linear(block + "ff.ff.2", {width, 2 * width});
  }
  flow.linear("estimator.proj_out", {80, width});
  return {{}, flow.tensors, ""};
}

Checkpoint invented_vocoder(Index width) {
  constexpr std::array<std::array<Index, 3>, 3> kTaps = {{{16, 30, 7}, {11, 6, 7}, {7, 1, 11}}};
  Layers vocoder;
  vocoder.normed_conv("conv_pre", {width, 80, 7}, width);
  for (int stage = 0; stage < 3; ++stage) {
    const auto [up, down, source] = kTaps.at(stage);
    width /= 2;
    vocoder.normed_conv(fmt::format("ups.{}", stage), {2 * width, width, up}, width);
    vocoder.linear(fmt::format("source_downs.{}", stage), {width, 18, down});
    vocoder.residual_block(fmt::format("source_resblocks.{}", stage), width, source);
    for (int block = 0; block < 3; ++block)
      vocoder.residual_block(fmt::format("resblocks.{}", 3 * stage + block), width, 3 + 4 * block);
  }
  vocoder.normed_conv("conv_post", {18, width, 7}, 18);
  return {{}, vocoder.tensors, ""};
}

}  // namespace gloam::cuda
