#include "backends/cpu/backend.h"

#include "backends/cpu/attention_step.h"
#include "backends/cpu/product_step.h"
#include "backends/cpu/row_steps.h"
#include "base/error.h"

namespace gloam::cpu {
namespace {

class CpuProgram : public Program {
 public:
  CpuProgram(const Graph& graph, Precision precision, const PackedCache& cache, ThreadPool& pool, Watcher& watcher)
      : graph_(graph), plan_(make_plan(graph, precision)), weights_(plan_), frame_(graph, plan_, pool) {
    weights_.load(cache, fmt::format("{}-{}", graph.name(), name_of(precision)), pool, watcher);
    for (const PlannedStep& planned : plan_.steps) {
      if (const auto* product = std::get_if<Product>(&planned)) {
        steps_.push_back(product_step(*product, weights_));
      } else if (const Node& node = *std::get<const Node*>(planned);
                 std::holds_alternative<op::Attention>(node.operation)) {
        steps_.push_back(attention_step(node, precision, attentions_++, pages_));
      } else {
        steps_.push_back(row_step(node));
      }
    }
  }

  std::unique_ptr<Cache> new_cache() override { return std::make_unique<CpuCache>(pages_, attentions_); }

  void run(std::span<const Sequence> batch, Watcher& watcher, const Tracer& tracer) override {
    frame_.begin(batch);
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      watcher.poll();
      steps_[index](frame_);
      if (tracer) trace(plan_.steps[index], tracer);
    }
    for (const Sequence& sequence : batch) {
      if (sequence.cache != nullptr) static_cast<CpuCache*>(sequence.cache)->advance(sequence.inputs[0].rows);
    }
  }

  Rows output(Index sequence, int index) override {
    const int value = graph_.outputs().at(index);
    return {{frame_.row(value, frame_.first_row(value, sequence)),
             frame_.row(value, frame_.first_row(value, sequence + 1))},
            frame_.channels(value)};
  }

 private:
  void trace(const PlannedStep& step, const Tracer& tracer) const {
    for (const int value : outputs_of(step)) {
      const ValueInfo& info = graph_.values()[value];
      if (!info.name.empty())
        tracer(info.name, {frame_.row(value, 0), frame_.row(value, frame_.rows(value))}, info.channels);
    }
  }

  const Graph& graph_;
  Plan plan_;
  PackedWeights weights_;
  PagePool pages_;
  Frame frame_;
  std::vector<Step> steps_;
  Index attentions_ = 0;
};

}  // namespace

std::unique_ptr<Program> compile(const Graph& graph, Precision precision, const PackedCache& cache, ThreadPool& pool,
                                 Watcher& watcher) {
  return std::make_unique<CpuProgram>(graph, precision, cache, pool, watcher);
}

MemoryNeed memory_need(const Graph& graph, Precision precision, std::array<Index, 2> input_rows) {
  std::vector<Index> space_rows(graph.spaces().size());
  for (std::size_t input = 0; input < graph.inputs().size(); ++input) {
    space_rows[graph.values()[graph.inputs()[input]].space] = input_rows.at(input);
  }
  for (std::size_t index = 0; index < space_rows.size(); ++index) {
    const RowSpace& space = graph.spaces()[index];
    if (space.kind == RowSpace::Kind::kDerived) space_rows[index] = space.derived_rows(space_rows[space.parent]);
    if (space.kind == RowSpace::Kind::kChosen) space_rows[index] = 1;
  }
  const auto rows = [&](int value) { return space_rows[graph.values()[value].space]; };

  const Plan plan = make_plan(graph, precision);
  MemoryNeed need{.weights = PackedWeights(plan).bytes()};
  for (const int value : plan.first_value_in_slot) need.working += rows(value) * graph.values()[value].channels * 4;
  Index prepared_inputs = 0;
  Index passing_keys = 0;
  for (const PlannedStep& step : plan.steps) {
    if (const auto* product = std::get_if<Product>(&step)) {
      prepared_inputs = std::max(prepared_inputs, rows(product->branches[0].output) * product->layout.row_bytes());
    } else if (const auto* attention = std::get_if<op::Attention>(&std::get<const Node*>(step)->operation)) {
      const int keys = std::get<const Node*>(step)->inputs[1];
      const Index key_heads = graph.values()[keys].channels / attention->head_size;
      const Index per_key = key_heads * block_layout(*attention, precision).block_bytes() / kBlockKeys;
      const Index all_keys = per_key * round_up(rows(keys), kBlockKeys);
      if (attention->cache == KeyCache::kCausal) need.cache_per_position += per_key;
      if (attention->cache == KeyCache::kWriteOnce) need.cache_per_sequence += all_keys;
      if (attention->cache == KeyCache::kNone) passing_keys = std::max(passing_keys, all_keys);
    }
  }
  need.working += prepared_inputs + passing_keys;
  return need;
}

}  // namespace gloam::cpu
