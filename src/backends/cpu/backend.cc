#include "backends/cpu/backend.h"

#include <fmt/format.h>

#include "backends/cpu/attention_step.h"
#include "backends/cpu/expert_runner.h"
#include "backends/cpu/experts_step.h"
#include "backends/cpu/latent_steps.h"
#include "backends/cpu/matmul_step.h"
#include "backends/cpu/memory_need.h"
#include "backends/cpu/row_steps.h"

namespace gloam::cpu {
namespace {

// After a run that was this many times as long, working memory goes back to the experts.
constexpr Index kShrinkFactor = 32;

class CpuProgram : public Program {
 public:
  CpuProgram(const Compilation& compilation, ThreadPool& pool, ExpertCache& experts, Watcher& watcher)
      : graph_(*compilation.graph),
        precision_(compilation.precision),
        expert_precision_(compilation.expert_precision()),
        plan_(make_plan(graph_, precision_)),
        weights_(plan_, compilation.lender != nullptr ? &static_cast<const CpuProgram*>(compilation.lender)->weights_
                                                      : nullptr),
        resident_(graph_, expert_precision_),
        frame_(graph_, plan_, pool) {
    weights_.load(compilation.facts.runs_once ? WeightSource() : compilation.source,
                  fmt::format("{}-{}", graph_.name(), name_of(precision_)), pool, watcher);
    if (compilation.holds_experts) resident_.load(compilation.source, pool, watcher);
    for (const PlannedStep& planned : plan_.steps) {
      const auto* matmul = std::get_if<Matmul>(&planned);
      steps_.push_back(matmul != nullptr ? matmul_step(*matmul, weights_)
                                         : step_for(*std::get<const Node*>(planned), experts));
    }
  }

  std::unique_ptr<KvCache> new_cache() override {
    return std::make_unique<PagedKvCache>(pages_, std::ssize(caching_nodes_));
  }

  bool invent_history(KvCache& cache, Index rows) {
    if (!std::ranges::all_of(caching_nodes_, [](const Node* node) { return has_latent_cache(*node); })) return false;
    for (Index index = 0; index < std::ssize(caching_nodes_); ++index) {
      KvPages& keys = static_cast<PagedKvCache&>(cache).of_operation(index);
      pages_.extend(keys, rows, kBlockKeys * latent_cache_bytes(graph_, *caching_nodes_[index], precision_));
      invent_latent_keys(graph_, *caching_nodes_[index], precision_, keys);
    }
    static_cast<PagedKvCache&>(cache).advance(rows);
    return true;
  }

  void run(std::span<const Sequence> batch, Watcher& watcher, const Tracer& tracer) override {
    if (has_experts_ && !resident_.is_held()) shrink_for(batch);
    frame_.begin(batch, watcher);
    if (resident_.is_held()) frame_.forgo_guesses();
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      if (plan_.only_guesses[index] && !frame_.has_guesses()) continue;
      watcher.poll();
      watcher.pass_progress(static_cast<double>(index) / static_cast<double>(steps_.size()));
      steps_[index](frame_);
      if (tracer) trace(plan_.steps[index], tracer);
    }
    for (const Sequence& sequence : batch) {
      if (sequence.cache != nullptr) static_cast<PagedKvCache*>(sequence.cache)->advance(sequence.inputs[0].rows);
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
      return experts_step(node, expert_precision_, resident_, experts);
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
  std::optional<Precision> expert_precision_;
  Plan plan_;
  PackedWeights weights_;
  ResidentExperts resident_;
  PagePool pages_;
  Frame frame_;
  std::vector<Step> steps_;
  std::vector<const Node*> caching_nodes_;
  bool has_experts_ = false;
  Index most_rows_ = 0;
};

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(ThreadPool& pool) : pool_(pool) {}

  bool supports(const Operation& /*operation*/) const override { return true; }
  Precision narrow_floats() const override { return Precision::kBf16; }
  bool runs_batches() const override { return true; }

  std::optional<MemoryNeed> memory_need(std::span<const GraphRun> runs) const override {
    return cpu::memory_need(runs);
  }

  std::unique_ptr<Program> compile(const Compilation& compilation, Watcher& watcher) override {
    return std::make_unique<CpuProgram>(compilation, pool_, experts_, watcher);
  }

  std::unique_ptr<ExpertRunner> compile_experts(const Compilation& compilation, Watcher& watcher) override {
    return make_expert_runner(compilation, pool_, experts_, watcher);
  }

  ExpertTraffic traffic() const override { return experts_.traffic(); }

  bool invent_history(Program& program, KvCache& cache, Index rows) override {
    return static_cast<CpuProgram&>(program).invent_history(cache, rows);
  }

 private:
  ThreadPool& pool_;
  ExpertCache experts_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(ThreadPool& pool) { return std::make_unique<CpuBackend>(pool); }

}  // namespace gloam::cpu
