#include "backends/vulkan/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backends/vulkan/attention_steps.h"
#include "backends/vulkan/experts_step.h"

namespace gloam::vulkan {
namespace {

constexpr Index kBeyondAnyDevice = Index{1} << 50;

void add_node(const GraphRun& run, const Node& node, const Adapter& adapter, MemoryNeed& need, Index& scratch) {
  const Graph& graph = *run.graph;
  if (const auto* positions = std::get_if<op::AddPositions>(&node.operation)) {
    need.weights += 4 * positions->table.rows * positions->table.columns;
  } else if (const auto* experts = std::get_if<op::Experts>(&node.operation)) {
    const LayerOfExperts layer(*experts->experts, run.expert_precision());
    const Index picks = run.rows_of(node.output) * graph.values()[node.inputs[1]].channels / 2;
    need.experts += layer.count;
    need.resident_experts += layer.suits(adapter) ? layer.gate_and_up_bytes() + layer.down_bytes() : kBeyondAnyDevice;
    scratch = std::max(scratch, 4 * picks * (layer.down.columns + layer.gate_and_up.columns));
  } else if (keeps_keys(node)) {
    const auto* attention = std::get_if<op::Attention>(&node.operation);
    const CacheMode mode = attention != nullptr ? attention->cache : CacheMode::kCausal;
    const Index per_key = KeyLayout(graph, node, run.precision).position_bytes();
    const Index all_keys = per_key * round_up(run.rows_of(node.inputs[2]), kBlockKeys);
    if (mode == CacheMode::kCausal) need.cache_per_position += per_key;
    if (mode == CacheMode::kWriteOnce) need.cache_per_sequence += all_keys;
    if (mode == CacheMode::kNone) scratch = std::max(scratch, all_keys);
  }
}

}  // namespace

Plan::Plan(const Graph& graph, Precision precision) : precision(precision) {
  steps = fuse(graph, [&](const op::Linear& a, const op::Linear& b) {
    return layout_of(a) == layout_of(b) && a.heads == b.heads && a.fine_inputs == b.fine_inputs;
  });
  std::vector<Access> accesses(steps.size());
  std::ranges::transform(steps, accesses.begin(), [](const FusedStep& step) { return access_of(step); });
  slots = assign_slots(graph, accesses);
}

MatrixLayout Plan::layout_of(const op::Linear& linear) const {
  return {linear.weight, std::max(precision, linear.least_precision), linear.is_sensitive};
}

std::string Plan::name_of(const Branch& branch) const {
  const Weight& weight = branch.linear->weight;
  return fmt::format("{} {} {}x{} {}", weight.name, branch.gated != nullptr ? branch.gated->weight.name : "",
                     weight.rows, weight.columns, static_cast<int>(layout_of(*branch.linear).format));
}

Index Plan::bytes_of(const Branch& branch) const {
  return (branch.gated != nullptr ? 2 : 1) * branch.linear->weight.rows * layout_of(*branch.linear).row_bytes();
}

Access access_of(const FusedStep& step) {
  return std::visit([](const auto& content) { return gloam::access_of(content); }, step);
}

MemoryNeed device_need(std::span<const GraphRun> runs, const Adapter& adapter) {
  MemoryNeed need;
  std::set<std::string> lent;
  for (const GraphRun& run : runs) {
    const Plan plan(*run.graph, run.precision);
    for (const int value : plan.slots.first_value)
      need.working += 4 * run.rows_of(value) * run.graph->values()[value].channels;
    std::set<std::string> held;
    Index scratch = 0;
    for (const FusedStep& step : plan.steps) {
      const auto* matmul = std::get_if<FusedMatmul>(&step);
      if (matmul == nullptr) {
        add_node(run, *std::get<const Node*>(step), adapter, need, scratch);
        continue;
      }
      for (const Branch& branch : matmul->branches) {
        const std::string name = plan.name_of(branch);
        if (held.insert(name).second && !lent.contains(name)) need.weights += plan.bytes_of(branch);
      }
    }
    need.working += scratch;
    lent = std::move(held);
  }
  return need;
}

}  // namespace gloam::vulkan
