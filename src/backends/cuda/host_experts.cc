#include "backends/cuda/host_experts.h"

#include "graph/record.h"

namespace gloam::cuda {
namespace {

constexpr Index kMostRowsToKeepRoomFor = 64;  // After a prompt, its memory goes back to the experts.

Graph one_layer(const Plan& plan, const Node& node) {
  Graph graph("experts");
  const Value x = graph.input("x", "rows", plan.values[node.inputs[0]].channels);
  const Value routes = graph.input("routes", "rows", plan.values[node.inputs[1]].channels);
  const Value guess = graph.input("guess", "rows", routes.channels());
  graph.output("mixture", routed_experts(x, routes, guess, std::get<op::Experts>(node.operation)));
  return graph;
}

}  // namespace

HostExperts::HostExperts(const Plan& plan, const Node& first, Device& device, ThreadPool& pool)
    : graph_(one_layer(plan, first)), plan_(cpu::make_plan(graph_, Precision::kF32)), frame_(graph_, plan_, pool) {
  for (std::size_t input = 0; input < graph_.inputs().size(); ++input) inputs_.emplace_back(device, 0, Memory::kPinned);
}

Step HostExperts::step_for(const Node& node, Precision precision, cpu::ExpertCache& cache) {
  const Node& layer = layers_.emplace_back(node.operation, graph_.inputs(), graph_.outputs()[0]);
  return [this, &node, step = cpu::experts_step(layer, precision, cache)](Frame& frame) { run(node, step, frame); };
}

void HostExperts::run(const Node& node, const cpu::Step& step, Frame& frame) {
  const Tensor out = frame.tensor(node.output);
  if (out.rows == 0) return;
  Sequence rows;
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    // The last layer guesses nothing, and what stands in for its guess is not read.
    rows.inputs.at(input) = input < node.inputs.size() ? Feed(frame.download(node.inputs[input], inputs_[input]).data(),
                                                              out.rows, frame.channels(node.inputs[input]))
                                                       : rows.inputs[1];
  }
  frame_.begin({&rows, 1}, frame.watcher());
  step(frame_);
  frame.device().copy(out.data, frame_.row(graph_.outputs()[0], 0), Index{out.rows} * out.channels * 4);
  frame.device().wait();
  if (out.rows > kMostRowsToKeepRoomFor) frame_.release();
}

}  // namespace gloam::cuda
