#include "backends/cpu/memory_need.h"

#include <list>

#include "backends/cpu/attention_step.h"
#include "backends/cpu/experts_step.h"
#include "backends/cpu/latent_steps.h"
#include "backends/cpu/packed_weights.h"

namespace gloam::cpu {
namespace {

void add_run(const GraphRun& run, const Plan& plan, MemoryNeed& need) {
  const Precision precision = run.precision;
  const auto expert_precision = run.expert_precision();
  const Graph& graph = *run.graph;
  const auto rows = [&](int value) { return run.rows_of(value); };
  for (const int value : plan.slots.first_value) need.working += rows(value) * graph.values()[value].channels * 4;
  Index scratch = 0;
  Index passing_keys = 0;
  for (const PlannedStep& step : plan.steps) {
    if (const auto* matmul = std::get_if<Matmul>(&step)) {
      if (matmul->conv != nullptr) continue;  // Its windows are made a block at a time.
      scratch = std::max(scratch, matmul->heads() * rows(matmul->branches[0].output) * matmul->layout.row_bytes());
      continue;
    }
    const Node& node = *std::get<const Node*>(step);
    if (const auto* attention = std::get_if<op::Attention>(&node.operation)) {
      const Index key_heads = graph.values()[node.inputs[1]].channels / attention->head_size;
      const Index per_key = key_heads * block_layout(*attention, precision).block_bytes() / kBlockKeys;
      const Index all_keys = per_key * round_up(rows(node.inputs[1]), kBlockKeys);
      if (attention->cache == CacheMode::kCausal) need.cache_per_position += per_key;
      if (attention->cache == CacheMode::kWriteOnce) need.cache_per_sequence += all_keys;
      if (attention->cache == CacheMode::kNone) passing_keys = std::max(passing_keys, all_keys);
    } else if (has_latent_cache(node)) {
      need.cache_per_position += latent_cache_bytes(graph, node, precision);
    } else if (const auto* experts = std::get_if<op::Experts>(&node.operation)) {
      scratch = std::max(scratch, experts_scratch_bytes(*experts, expert_precision, rows(node.output)));
      for (const Expert& expert : *experts->experts) {
        ++need.experts;
        need.resident_experts += ExpertLayout(expert, expert_precision).bytes();
        need.all_experts += ExpertCache::room_for(expert);
        need.largest_expert = std::max(need.largest_expert, ExpertCache::room_for(expert));
      }
    }
  }
  need.working += scratch + passing_keys;
}

}  // namespace

MemoryNeed memory_need(std::span<const GraphRun> runs) {
  MemoryNeed need;
  std::list<PackedWeights> weights;
  for (const GraphRun& run : runs) {
    const Plan plan = make_plan(*run.graph, run.precision);
    need.weights += weights.emplace_back(plan, weights.empty() ? nullptr : &weights.back()).bytes();
    add_run(run, plan, need);
  }
  return need;
}

}  // namespace gloam::cpu
