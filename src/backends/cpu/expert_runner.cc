#include "backends/cpu/expert_runner.h"

#include "backends/cpu/experts_step.h"
#include "graph/record.h"

namespace gloam::cpu {
namespace {

bool is_experts(const Node& node) { return std::holds_alternative<op::Experts>(node.operation); }

// The layers of one model have inputs of the same widths, so one frame of this graph serves them all.
Graph one_layer_like(const Graph& whole, const Node& node) {
  Graph graph("experts");
  const Value x = graph.input("x", "rows", whole.values()[node.inputs[0]].channels);
  const Value routes = graph.input("routes", "rows", whole.values()[node.inputs[1]].channels);
  const Value guess = graph.input("guess", "rows", routes.channels());
  graph.output("y", routed_experts(x, routes, guess, std::get<op::Experts>(node.operation)));
  return graph;
}

class CpuExpertRunner : public ExpertRunner {
 public:
  CpuExpertRunner(const Compilation& compilation, const Node& first, ThreadPool& pool, ExpertCache& cache,
                  Watcher& watcher)
      : graph_(one_layer_like(*compilation.graph, first)),
        plan_(make_plan(graph_, compilation.precision)),
        frame_(graph_, plan_, pool),
        resident_(*compilation.graph, compilation.expert_precision()) {
    if (compilation.holds_experts) resident_.load(compilation.source, pool, watcher);
    for (const Node& node : compilation.graph->nodes()) {
      if (!is_experts(node)) continue;
      Layer& layer = layers_[&node];
      layer.node = {node.operation, graph_.inputs(), graph_.outputs()[0]};
      layer.step = experts_step(layer.node, compilation.expert_precision(), resident_, cache);
    }
  }

  Rows run(const Node& node, Sequence rows, Watcher& watcher) override {
    constexpr std::size_t kGuess = op::Experts::kGuessInput;
    if (node.inputs.size() <= kGuess) rows.inputs[kGuess] = rows.inputs[1];  // Such a layer reads no guess.
    frame_.begin({&rows, 1}, watcher);
    layers_.at(&node).step(frame_);
    const int y = graph_.outputs()[0];
    return {{frame_.row(y, 0), frame_.row(y, frame_.rows(y))}, frame_.channels(y)};
  }

 private:
  struct Layer {
    Node node;
    Step step;
  };

  Graph graph_;
  Plan plan_;
  Frame frame_;
  ResidentExperts resident_;
  std::map<const Node*, Layer> layers_;  // By their nodes in the whole graph.
};

}  // namespace

std::unique_ptr<ExpertRunner> make_expert_runner(const Compilation& compilation, ThreadPool& pool, ExpertCache& cache,
                                                 Watcher& watcher) {
  const std::vector<Node>& nodes = compilation.graph->nodes();
  const auto first = std::ranges::find_if(nodes, is_experts);
  if (first == nodes.end()) return nullptr;
  return std::make_unique<CpuExpertRunner>(compilation, *first, pool, cache, watcher);
}

}  // namespace gloam::cpu
