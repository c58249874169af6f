#include "backends/cpu/plan.h"

#include <algorithm>

namespace gloam::cpu {
namespace {

class Fuser {
 public:
  Fuser(const Graph& graph, Precision precision)
      : graph_(graph),
        precision_(precision),
        readers_(graph.values().size()),
        producer_(graph.values().size()),
        done_(graph.values().size()) {
    for (const Node& node : graph.nodes()) {
      producer_[node.output] = &node;
      for (const int input : node.inputs) readers_[input].push_back(&node);
    }
  }

  std::vector<PlannedStep> steps() {
    std::vector<PlannedStep> result;
    for (const Node& node : graph_.nodes()) {
      if (done_[node.output]) continue;
      const auto* conv = std::get_if<op::Conv>(&node.operation);
      const auto* linear = conv != nullptr ? &conv->linear : std::get_if<op::Linear>(&node.operation);
      if (linear == nullptr) {
        result.emplace_back(&node);
        continue;
      }
      const Product product{node.inputs[0], conv, layout_of(*linear), {branch_from(node, *linear)}};
      auto* previous = result.empty() ? nullptr : std::get_if<Product>(&result.back());
      if (previous != nullptr && can_join(*previous, product)) {
        previous->branches.push_back(product.branches[0]);
      } else {
        result.emplace_back(product);
      }
    }
    return result;
  }

 private:
  StripLayout layout_of(const op::Linear& linear) const {
    const Precision precision = std::max(precision_, linear.least_precision);
    const std::optional<Grouping>& stored = linear.weight.grouping;
    const Index inputs = linear.weight.columns;
    StripLayout layout =
        stored && precision <= Precision::kInt8 ? strip_layout(*stored, inputs) : strip_layout(precision, inputs);
    layout.two_terms = linear.fine_inputs && layout.quantized();
    return layout;
  }

  static bool can_join(const Product& earlier, const Product& later) {
    // Branches run at the same time, so one with an addend might be waiting for another.
    return earlier.input == later.input && earlier.layout == later.layout && earlier.conv == nullptr &&
           later.conv == nullptr && later.branches[0].addend < 0 && later.branches[0].factor < 0;
  }

  // The one node that reads `value`, if it is a `Kind` and nobody else needs to see the value.
  template <class Kind>
  const Node* sole_reader(int value) const {
    if (readers_[value].size() != 1 || !graph_.values()[value].name.empty()) return nullptr;
    const Node* reader = readers_[value][0];
    return std::holds_alternative<Kind>(reader->operation) && !done_[reader->output] ? reader : nullptr;
  }

  static int other_input(const Node& node, int value) { return node.inputs[node.inputs[0] == value ? 1 : 0]; }

  // The product that gives `value`, if it can be computed beside `first` and is used only to multiply.
  const op::Linear* twin_of(const Node& first, int value) const {
    const Node* node = producer_[value];
    if (node == nullptr || node < &first || done_[value] || node->inputs[0] != first.inputs[0]) return nullptr;
    const auto* own = std::get_if<op::Linear>(&first.operation);
    const auto* twin = std::get_if<op::Linear>(&node->operation);
    if (own == nullptr || twin == nullptr || sole_reader<op::Multiply>(value) == nullptr) return nullptr;
    return layout_of(*own) == layout_of(*twin) ? twin : nullptr;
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
  Precision precision_;
  std::vector<std::vector<const Node*>> readers_;
  std::vector<const Node*> producer_;
  std::vector<bool> done_;  // By an earlier step, which absorbed its node.
};

std::vector<int> inputs_of(const PlannedStep& step) {
  const auto* product = std::get_if<Product>(&step);
  if (product == nullptr) return std::get<const Node*>(step)->inputs;
  std::vector<int> inputs = {product->input};
  for (const Branch& branch : product->branches) {
    if (branch.factor >= 0) inputs.push_back(branch.factor);
    if (branch.addend >= 0) inputs.push_back(branch.addend);
  }
  return inputs;
}

void assign_slots(const Graph& graph, Plan& plan) {
  const std::vector<ValueInfo>& values = graph.values();
  std::vector<Index> last_read(values.size(), 0);
  for (Index step = 0; step < std::ssize(plan.steps); ++step) {
    for (const int value : inputs_of(plan.steps[step])) last_read[value] = step;
  }
  for (const int value : graph.outputs()) last_read[value] = std::ssize(plan.steps);

  plan.slot_of_value.assign(values.size(), -1);
  std::vector<Index> busy_through;  // For each slot, the last step that needs its content.
  const auto place = [&](int value, Index step) {
    const auto suits = [&](int slot) {
      const ValueInfo& other = values[plan.first_value_in_slot[slot]];
      return busy_through[slot] < step && other.space == values[value].space &&
             other.channels == values[value].channels;
    };
    int slot = 0;
    while (slot < std::ssize(busy_through) && !suits(slot)) ++slot;
    if (slot == std::ssize(busy_through)) {
      busy_through.emplace_back();
      plan.first_value_in_slot.push_back(value);
    }
    busy_through[slot] = std::max(step, last_read[value]);
    plan.slot_of_value[value] = slot;
  };
  for (const int value : graph.inputs()) place(value, 0);
  for (Index step = 0; step < std::ssize(plan.steps); ++step) {
    for (const int value : outputs_of(plan.steps[step])) place(value, step);
  }
}

}  // namespace

Plan make_plan(const Graph& graph, Precision precision) {
  Plan plan{.steps = Fuser(graph, precision).steps()};
  assign_slots(graph, plan);
  return plan;
}

std::vector<int> outputs_of(const PlannedStep& step) {
  const auto* product = std::get_if<Product>(&step);
  if (product == nullptr) return {std::get<const Node*>(step)->output};
  std::vector<int> outputs;
  outputs.reserve(product->branches.size());
  for (const Branch& branch : product->branches) outputs.push_back(branch.output);
  return outputs;
}

}  // namespace gloam::cpu
