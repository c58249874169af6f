#include "backends/vulkan/experts_step.h"

#include "backends/vulkan/row_steps.h"
#include "base/error.h"

namespace gloam::vulkan {
namespace {

MatrixLayout layout_of(const StoredMatrix& matrix, std::optional<Precision> asked) {
  const Weight weight = weight_from(matrix);
  return {weight, asked.value_or(weight.grouping ? Precision::kInt8 : Precision::kBf16)};
}

}  // namespace

LayerOfExperts::LayerOfExperts(const ExpertSet& experts, std::optional<Precision> asked)
    : count(std::ssize(experts)), gate_and_up(layout_of(experts[0][0], asked)), down(layout_of(experts[0][2], asked)) {
  for (const auto& [own_gate, own_up, own_down] : experts) {
    is_uniform = is_uniform && layout_of(own_gate, asked) == gate_and_up && layout_of(own_up, asked) == gate_and_up &&
                 layout_of(own_down, asked) == down;
  }
}

Step experts_step(const Node& node, std::optional<Precision> asked, Stream& stream, ThreadPool& pool,
                  Watcher& watcher) {
  const auto& operation = std::get<op::Experts>(node.operation);
  const LayerOfExperts layer(*operation.experts, asked);
  if (!layer.is_uniform) fail("a layer's experts are of several types, so they cannot lie on a GPU");
  Product first{.layout = layer.gate_and_up,
                .weights = stream.gpu().allocate(layer.gate_and_up_bytes()),
                .outputs = 2 * layer.down.columns,
                .heads = layer.count,
                .is_gated = true,
                .activation = operation.activation};
  Product second{.layout = layer.down,
                 .weights = stream.gpu().allocate(layer.down_bytes()),
                 .outputs = layer.gate_and_up.columns,
                 .heads = layer.count};
  for (Index index = 0; const auto& [gate, up, down] : *operation.experts) {
    watcher.poll();
    const auto own = [&](const Region& all) {
      return all.part(all.bytes / layer.count * index, all.bytes / layer.count);
    };
    const Weight gated = weight_from(up);
    upload_matrix(stream, first.layout, weight_from(gate), &gated, own(first.weights), pool);
    upload_matrix(stream, second.layout, weight_from(down), nullptr, own(second.weights), pool);
    ++index;
  }

  // down(activation(gate x) * (up x)) for each pick, and then each row's weighted sum of them.
  return [&node, first, second](Frame& frame) {
    const Index rows = frame.rows(node.output);
    const Index picks_per_row = frame.channels(node.inputs[1]) / 2;
    const Region routes = frame.of(node.inputs[1]);
    Region picks;
    if (rows > kMostVectorRows) {
      picks = frame.scratch(2, 4 * first.heads * (rows + 1));
      frame.stream().dispatch({.kernel = {Shader::kListPicks},
                               .inputs = {routes},
                               .output = picks,
                               .constants = {rows, picks_per_row},
                               .groups = first.heads});
    }
    const auto apply = [&](Product product, const Region& input, Index picks_per_input, int area) {
      product.rows = rows;
      product.input = input;
      product.output = frame.scratch(area, 4 * rows * picks_per_row * product.outputs / (product.is_gated ? 2 : 1));
      product.routes = routes;
      product.picks = picks;
      product.picks_per_row = picks_per_row;
      product.picks_per_input = picks_per_input;
      multiply(frame.stream(), frame.tiling(), product);
      return product.output;
    };
    Launch mix = element_launch(frame, node, {Elementwise::kMixExperts});
    mix.inputs[1] = apply(second, apply(first, frame.of(node.inputs[0]), picks_per_row, 0), 1, 1);
    frame.stream().dispatch(mix);
  };
}

Step host_experts_step(const Node& node, ExpertRunner& host) {
  return [&node, &host](Frame& frame) {
    if (frame.rows(node.output) == 0) return;
    // The host takes a batch as one sequence. It needs the chosen rows only for guessing, so their count will do.
    Sequence rows;
    for (const Sequence& sequence : frame.batch()) rows.chosen_rows += sequence.chosen_rows;
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      const int value = node.inputs[index];
      rows.inputs.at(index) = Feed(frame.request(index, value), frame.rows(value), frame.channels(value));
    }
    frame.stream().finish();
    frame.stream().upload(host.run(node, rows, frame.watcher()).values.data(), frame.of(node.output));
  };
}

}  // namespace gloam::vulkan
