#include "backends/cpu/backend.h"

#include <fmt/format.h>

#include <random>

#include "backends/cpu/attention_step.h"
#include "backends/cpu/experts/experts_step.h"
#include "backends/cpu/latent_steps.h"
#include "backends/cpu/product_step.h"
#include "backends/cpu/row_steps.h"

namespace gloam::cpu {
namespace {

// After a run that was this many times as long, working memory goes back to the experts.
constexpr Index kShrinkFactor = 32;

class CpuProgram : public Program {
 public:
  CpuProgram(const Graph& graph, const Machine& machine, Watcher& watcher, const CpuProgram* sibling)
      : graph_(graph),
        precision_(machine.precision),
        plan_(make_plan(graph, precision_)),
        weights_(plan_, sibling != nullptr ? &sibling->weights_ : nullptr),
        frame_(graph, plan_, machine.pool) {
    weights_.load(machine.cache, fmt::format("{}-{}", graph.name(), name_of(precision_)), machine.pool, watcher);
    for (const PlannedStep& planned : plan_.steps) {
      const auto* product = std::get_if<Product>(&planned);
      steps_.push_back(product != nullptr ? product_step(*product, weights_)
                                          : step_for(*std::get<const Node*>(planned), machine.experts));
    }
  }

  std::unique_ptr<Cache> new_cache() override { return std::make_unique<CpuCache>(pages_, std::ssize(caching_nodes_)); }

  bool invent_history(Cache& cache, Index rows) override {
    if (!std::ranges::all_of(caching_nodes_, [](const Node* node) { return has_latent_cache(*node); })) return false;
    std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): the work is meant to be fixed.
    for (Index index = 0; index < std::ssize(caching_nodes_); ++index) {
      KeyPages& keys = static_cast<CpuCache&>(cache).of_operation(index);
      pages_.extend(keys, rows, kBlockKeys * latent_cache_bytes(graph_, *caching_nodes_[index], precision_));
      // A pair of these is an ordinary F32 as well.
      const auto draw = [&] { return to_bf16(static_cast<float>(random() % 2001) / 1000 - 1); };
      for (std::byte* page : keys.pages) std::generate_n(reinterpret_cast<Bf16*>(page), keys.page_bytes / 2, draw);
    }
    static_cast<CpuCache&>(cache).advance(rows);
    return true;
  }

  void run(std::span<const Sequence> batch, Watcher& watcher, const Tracer& tracer) override {
    if (has_experts_) shrink_for(batch);
    frame_.begin(batch, watcher);
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      watcher.poll();
      watcher.pass_progress(static_cast<double>(index) / static_cast<double>(steps_.size()));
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
  Step step_for(const Node& node, ExpertCache& experts) {
    if (std::holds_alternative<op::Experts>(node.operation)) {
      has_experts_ = true;
      return experts_step(node, precision_, experts);
    }
    if (!has_latent_cache(node) && !std::holds_alternative<op::Attention>(node.operation)) return row_step(node);
    const Index index = std::ssize(caching_nodes_);
    caching_nodes_.push_back(&node);
    return has_latent_cache(node) ? latent_step(graph_, node, precision_, index, pages_)
                                  : attention_step(node, precision_, index, pages_);
  }

  void shrink_for(std::span<const Sequence> batch) {
    Index rows = 0;
    for (const Sequence& sequence : batch) rows += sequence.inputs[0].rows;
    if (rows * kShrinkFactor < most_rows_) {
      frame_.release();
      most_rows_ = 0;
    }
    most_rows_ = std::max(most_rows_, rows);
  }

  void trace(const PlannedStep& step, const Tracer& tracer) const {
    for (const int value : access_of(step).writes) {
      const ValueInfo& info = graph_.values()[value];
      if (!info.name.empty())
        tracer(info.name, {frame_.row(value, 0), frame_.row(value, frame_.rows(value))}, info.channels);
    }
  }

  const Graph& graph_;
  Precision precision_;
  Plan plan_;
  PackedWeights weights_;
  PagePool pages_;
  Frame frame_;
  std::vector<Step> steps_;
  std::vector<const Node*> caching_nodes_;
  bool has_experts_ = false;
  Index most_rows_ = 0;
};

}  // namespace

std::unique_ptr<Program> compile(const Graph& graph, const Machine& machine, Watcher& watcher, const Program* sibling) {
  return std::make_unique<CpuProgram>(graph, machine, watcher, static_cast<const CpuProgram*>(sibling));
}

}  // namespace gloam::cpu
