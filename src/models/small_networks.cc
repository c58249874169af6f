#include "models/small_networks.h"

#include <fmt/format.h>

#include "models/layers/lstm.h"

namespace gloam {
namespace {

LstmWeights lstm_weights(const NamedWeights& weights, std::string_view module, std::string_view layer) {
  const auto named = [&](const char* kind) { return weights(fmt::format("{}.{}{}", module, kind, layer)); };
  return {named("weight_ih"), named("bias_ih"), named("weight_hh"), named("bias_hh")};
}

}  // namespace

Graph silero_spectrum(const NamedWeights& weights) {
  Graph graph("silero_spectrum");
  graph.output("spectrum", linear(graph.input("samples", "windows", 256), weights("stft_conv.weight")));
  return graph;
}

Graph silero_encoder(const NamedWeights& weights) {
  Graph graph("silero_encoder");
  Value x = graph.input("magnitudes", "windows", 129);
  for (int layer = 1; const Index stride : {1, 2, 2, 1}) {
    const std::string name = fmt::format("conv{}", layer++);
    x = activate(conv(x, {{weights(name + ".weight"), weights(name + ".bias")}, /*taps=*/3, stride}),
                 Activation::kRelu);
  }
  graph.output("features", x);
  return graph;
}

Graph silero_step(const NamedWeights& weights) {
  constexpr Index kSize = 128;
  Graph graph("silero_step");
  const Value x = graph.input("features", "streams", kSize);
  const Value state = lstm_step(lstm_weights(weights, "lstm_cell", ""), x, graph.input("state", "streams", 2 * kSize));
  graph.output("next_state", state);
  graph.output("logit", linear(activate(channels_of(state, 0, kSize), Activation::kRelu), weights("final_conv.weight"),
                               weights("final_conv.bias")));
  return graph;
}

Graph resemblyzer_step(const NamedWeights& weights) {
  constexpr Index kSize = 256;
  constexpr Index kLayers = 3;
  Graph graph("resemblyzer_step");
  Value x = graph.input("mel", "windows", 40);
  const Value states = graph.input("state", "windows", kLayers * 2 * kSize);
  Value next_states;
  for (Index layer = 0; layer < kLayers; ++layer) {
    const Value state = lstm_step(lstm_weights(weights, "lstm", fmt::format("_l{}", layer)), x,
                                  channels_of(states, layer * 2 * kSize, 2 * kSize));
    next_states = next_states ? concatenate(next_states, state) : state;
    x = channels_of(state, 0, kSize);
  }
  graph.output("next_state", next_states);
  graph.output("embedding", activate(linear(x, weights("linear.weight"), weights("linear.bias")), Activation::kRelu));
  return graph;
}

}  // namespace gloam
