#include "graph/fusion.h"

namespace gloam {
namespace {

class Fuser {
 public:
  Fuser(const Graph& graph, const Alike& alike)
      : graph_(graph),
        alike_(alike),
        readers_(graph.values().size()),
        producer_(graph.values().size()),
        done_(graph.values().size()) {
    for (const Node& node : graph.nodes()) {
      producer_[node.output] = &node;
      for (const int input : node.inputs) readers_[input].push_back(&node);
    }
  }

  std::vector<FusedStep> steps() {
    std::vector<FusedStep> result;
    for (const Node& node : graph_.nodes()) {
      if (done_[node.output]) continue;
      const auto* conv = std::get_if<op::Conv>(&node.operation);
      const auto* linear = conv != nullptr ? &conv->linear : std::get_if<op::Linear>(&node.operation);
      if (linear == nullptr) {
        result.emplace_back(&node);
        continue;
      }
      const FusedMatmul matmul{node.inputs[0], conv, {branch_from(node, *linear)}};
      auto* previous = result.empty() ? nullptr : std::get_if<FusedMatmul>(&result.back());
      if (previous != nullptr && can_join(*previous, matmul)) {
        previous->branches.push_back(matmul.branches[0]);
      } else {
        result.emplace_back(matmul);
      }
    }
    return result;
  }

 private:
  bool can_join(const FusedMatmul& earlier, const FusedMatmul& later) const {
    // Branches run at the same time, so one with an addend might be waiting for another.
    return earlier.input == later.input && alike_(*earlier.branches[0].linear, *later.branches[0].linear) &&
           earlier.conv == nullptr && later.conv == nullptr && later.branches[0].addend < 0 &&
           later.branches[0].factor < 0;
  }

  // The one node that reads `value`, if it is a `Kind` and nobody else needs to see the value.
  template <class Kind>
  const Node* sole_reader(int value) const {
    if (readers_[value].size() != 1 || !graph_.values()[value].name.empty()) return nullptr;
    const Node* reader = readers_[value][0];
    return std::holds_alternative<Kind>(reader->operation) && !done_[reader->output] ? reader : nullptr;
  }

  static int other_input(const Node& node, int value) { return node.inputs[node.inputs[0] == value ? 1 : 0]; }

  // The matmul that gives `value`, if it can be computed beside `first` and is used only to multiply.
  const op::Linear* twin_of(const Node& first, int value) const {
    const Node* node = producer_[value];
    if (node == nullptr || node < &first || done_[value] || node->inputs[0] != first.inputs[0]) return nullptr;
    const auto* own = std::get_if<op::Linear>(&first.operation);
    const auto* twin = std::get_if<op::Linear>(&node->operation);
    if (own == nullptr || twin == nullptr || sole_reader<op::Multiply>(value) == nullptr) return nullptr;
    return alike_(*own, *twin) ? twin : nullptr;
  }

  Branch branch_from(const Node& node, const op::Linear& linear) {
    Branch branch{.linear = &linear, .output = node.output};
    const auto absorb = [&](const Node* next) {
      branch.output = next->output;
      done_[next->output] = true;
    };
    if (const Node* next = sole_reader<op::Activate>(branch.output)) {
      branch.activation = std::get<op::Activate>(next->operation).function;
      absorb(next);
    }
    if (const Node* next = sole_reader<op::Multiply>(branch.output)) {
      const int factor = other_input(*next, branch.output);
      branch.gated = twin_of(node, factor);
      if (branch.gated != nullptr) {
        done_[factor] = true;
        absorb(next);
      } else if (graph_.is_vector(factor) && factor < node.output) {
        branch.factor = factor;
        absorb(next);
      }
    }
    if (const Node* next = sole_reader<op::Add>(branch.output)) {
      // Values are numbered in the order of their recording, so a lower one has been computed by now.
      if (const int addend = other_input(*next, branch.output); addend < node.output) {
        branch.addend = addend;
        absorb(next);
      }
    }
    return branch;
  }

  const Graph& graph_;
  const Alike& alike_;
  std::vector<std::vector<const Node*>> readers_;
  std::vector<const Node*> producer_;
  std::vector<bool> done_;  // By an earlier step, which absorbed its node.
};

}  // namespace

std::vector<FusedStep> fuse(const Graph& graph, const Alike& alike) { return Fuser(graph, alike).steps(); }

Access access_of(const FusedMatmul& matmul) {
  Access access{{matmul.input}};
  for (const Branch& branch : matmul.branches) {
    if (branch.factor >= 0) access.reads.push_back(branch.factor);
    if (branch.addend >= 0) access.reads.push_back(branch.addend);
    access.writes.push_back(branch.output);
  }
  return access;
}

}  // namespace gloam
