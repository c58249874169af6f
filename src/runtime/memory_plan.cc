#include "runtime/memory_plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/system.h"
#include "models/layers/speech_encoder.h"

namespace gloam {
namespace {

constexpr Index kScratchBytes = 16'000'000;  // The threads' own, and logits.
constexpr Index kResidentPromptRows = 512;
// The bounds on a block of a prompt, where experts are streamed.
constexpr Index kFewestPromptRows = 16;
constexpr Index kMostPromptRows = 8192;

// Resident experts leave room for blocks of so many rows, and for a context this long.
constexpr Index kHeldPromptRows = 1024;
constexpr Index kHeldPositions = 16384;

// Experts fill whatever they are given, so they leave a tenth to the rest of the machine.
Index default_budget(const ModelFacts& facts) {
  return (facts.has_experts ? available_memory() / 10 * 9 : available_memory()) + held_outside_pages();
}

}  // namespace

MemoryPlan::MemoryPlan(const OpenModel& model, const Backend& backend, RuntimeOptions options)
    : model_(&model),
      backend_(&backend),
      options_(std::move(options)),
      budget_(options_.memory.value_or(default_budget(model.facts()))),
      experts_on_gpu_(can_place_experts_on_gpu()) {}

MemoryPlan MemoryPlan::at(Precision precision) const {
  MemoryPlan other = *this;
  other.options_.precision = precision;
  other.experts_on_gpu_ = other.can_place_experts_on_gpu();
  return other;
}

MemoryNeed MemoryPlan::least_need() const {
  return need(model_->facts().has_experts ? kFewestPromptRows : usual_positions(), /*runs_once=*/false);
}

Index MemoryPlan::bytes_of(const MemoryNeed& need, Index sequences) const {
  return need.weights + need.working + need.largest_expert +
         sequences * (need.cache_per_sequence + usual_positions() * need.cache_per_position);
}

Index MemoryPlan::least_bytes(Index sequences) const {
  const Index most =
      std::max(bytes_of(least_need(), sequences), bytes_of(need(usual_positions(), /*runs_once=*/true), sequences));
  return most == 0 ? 0 : memory_outside_pages() + kScratchBytes + most;
}

MemoryNeed MemoryPlan::least_gpu_need() const {
  return gpu_need(std::min(model_->facts().context, kResidentPromptRows), /*runs_once=*/false);
}

Index MemoryPlan::least_gpu_bytes(Index sequences) const {
  return std::max(bytes_of(least_gpu_need(), sequences),
                  bytes_of(gpu_need(usual_positions(), /*runs_once=*/true), sequences));
}

bool MemoryPlan::can_place_experts_on_gpu() const {
  const std::optional<Index> budget = gpu_budget();
  if (!budget || !model_->facts().has_experts) return false;
  const MemoryNeed need = least_gpu_need();
  const Index cache = std::min(model_->facts().context, kHeldPositions) * need.cache_per_position;
  return least_gpu_bytes() + cache + need.resident_experts <= *budget;
}

void MemoryPlan::expect_fit_on_gpu() const {
  const std::optional<Index> budget = gpu_budget();
  if (!budget || least_gpu_bytes() <= *budget) return;
  std::string remedy = options_.gpu_memory ? "Raise --gpu-memory" : "Choose a smaller model, or give it more memory";
  for (const Precision lower : {Precision::kInt4, Precision::kInt8, Precision::kBf16}) {
    if (const Index less = at(lower).least_gpu_bytes(); less <= *budget)
      remedy = fmt::format("With --precision {} it needs {}", name_of(lower), format_bytes(less));
  }
  fail("{} needs {} of the GPU's memory at {}, but only {} is available. {}", model_->path().string(),
       format_bytes(least_gpu_bytes()), name_of(options_.chosen_precision()), format_bytes(*budget), remedy);
}

void MemoryPlan::expect_fit() const {
  expect_fit_on_gpu();
  const Index needed = least_bytes();
  if (needed <= budget_) return;
  std::string remedy = options_.memory ? "Raise --memory" : "Free some memory, or choose a smaller model";
  for (const Precision lower : {Precision::kInt4, Precision::kInt8, Precision::kBf16}) {
    if (const Index less = at(lower).least_bytes(); less <= budget_)
      remedy = fmt::format("With --precision {} it needs {}", name_of(lower), format_bytes(less));
  }
  fail("{} needs {} of memory at {}, but only {} is available. {}", model_->path().string(), format_bytes(needed),
       name_of(options_.chosen_precision()), format_bytes(budget_), remedy);
}

bool MemoryPlan::holds_experts() const {
  if (!model_->facts().has_experts || experts_on_gpu_) return false;
  const MemoryNeed held = need(kHeldPromptRows, /*runs_once=*/false);
  const Index cache = std::min(model_->facts().context, kHeldPositions) * held.cache_per_position;
  return least_bytes() + held.working + cache + held.resident_experts <= budget_;
}

Index MemoryPlan::batch_that_fits(Index wanted) const {
  // Where sequences run one after another, a batch saves only reloading.
  if (!backend_->runs_batches()) return options_.one_stage_at_a_time ? wanted : 1;
  while (wanted > 1 && (least_bytes(wanted) > budget_ || least_gpu_bytes(wanted) > gpu_budget().value_or(0)))
    wanted /= 2;
  return wanted;
}

Index MemoryPlan::prompt_rows(Index length) const {
  if (!model_->facts().has_experts || experts_on_gpu_) return kResidentPromptRows;
  const MemoryNeed most = need(kMostPromptRows, /*runs_once=*/false);
  const Index least = least_bytes();
  const Index longer_cache = std::max<Index>(length - model_->facts().usual_positions, 0) * most.cache_per_position;
  if (longer_cache > std::max<Index>(budget_ - least, 0)) {
    fail("a context of {} tokens needs {} of memory; raise --memory, or shorten it", length,
         format_bytes(least + longer_cache));
  }
  Index most_rows = kMostPromptRows;
  if (const std::optional<Index> on_gpu = gpu_budget()) {
    const MemoryNeed there = gpu_need(kMostPromptRows, /*runs_once=*/false);
    const Index room = std::max<Index>(*on_gpu - least_gpu_bytes() - length * there.cache_per_position, 0);
    most_rows = std::min(most_rows, kResidentPromptRows + room / 2 / ceil_div(there.working, kMostPromptRows));
  }
  if (holds_experts()) return std::min(kHeldPromptRows, most_rows);
  const Index spare = budget_ - least - longer_cache;
  return std::clamp(spare / 2 / ceil_div(most.working, kMostPromptRows), kFewestPromptRows, most_rows);
}

MemoryNeed MemoryPlan::need(Index prompt_rows, bool runs_once) const {
  if (experts_on_gpu_) return {};
  return backend_->memory_need(runs(prompt_rows, runs_once)).value_or(MemoryNeed());
}

std::vector<GraphRun> MemoryPlan::runs(Index prompt_rows, bool runs_once) const {
  const ModelFacts& facts = model_->facts();
  std::vector<GraphRun> runs;
  for (const GraphFacts& graph : facts.graphs) {
    if (graph.runs_once != runs_once) continue;
    const Index rows = graph.usual_rows > 0 ? graph.usual_rows : prompt_rows;
    const Index second_rows = facts.audio ? kEncoderFrames / facts.audio->frames_per_row : rows;
    runs.push_back({model_->graph(graph.name),
                    options_.precision_of(graph, backend_->narrow_floats()),
                    {rows, second_rows, rows, rows},
                    options_.precision.has_value()});
  }
  return runs;
}

Index MemoryPlan::usual_positions() const { return std::min(model_->facts().context, model_->facts().usual_positions); }

}  // namespace gloam
