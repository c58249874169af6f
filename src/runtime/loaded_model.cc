#include "runtime/loaded_model.h"

#include "base/error.h"
#include "base/system.h"

namespace gloam {
namespace {

RuntimeOptions checked(const RuntimeOptions& options) {
  expect_device(options);
  return options;
}

}  // namespace

LoadedModel::LoadedModel(const OpenModel& model, const RuntimeOptions& options, Watcher& watcher)
    : model_(model),
      options_(checked(options)),
      device_(options, model.is_package()),
      plan_(model, device_.backend(), options) {
  for (const std::string& warning : model.warnings()) watcher.warn(warning);
  if (model.is_package() && (options.precision || options.flow_precision))
    watcher.warn("a package runs at the precision that it was exported with, whatever --precision says");
  expect_support();
  plan_.expect_fit();
  holds_experts_ = plan_.holds_experts();
  // What an integrated GPU takes of the host's memory lies in no Pages, which are all that the limit counts.
  const Index on_gpu = plan_.gpu_budget() ? plan_.least_need().weights : 0;
  if (options.memory || facts().has_experts) limit_.emplace(plan_.budget() - on_gpu);
}

void LoadedModel::expect_support() const {
  for (const GraphFacts& listed : facts().graphs) {
    const Graph* graph = model_.graph(listed.name);
    if (graph == nullptr) continue;
    for (const Node& node : graph->nodes()) {
      if (device_.backend().supports(node.operation)) continue;
      fail<UsageError>("{} {}, which runs only with --device cpu or vulkan", facts().architecture,
                       facts().has_experts ? "is a mixture-of-experts model" : "has an operation");
    }
  }
}

std::unique_ptr<Program> LoadedModel::compile(std::string_view graph, Watcher& watcher, const Program* lender) {
  const GraphFacts* found = facts().graph(graph);
  if (found == nullptr) fail<UsageError>("a {} has no graph {}", facts().architecture, graph);
  Backend& backend = device_.backend();
  return backend.compile({.facts = *found,
                          .graph = model_.graph(graph),
                          .package = model_.path(),
                          .precision = options_.precision_of(*found, backend.narrow_floats()),
                          .source = {gloam_cache_folder(), fs::canonical(model_.path()), model_.stamp()},
                          .lender = lender,
                          .converts_experts = options_.precision.has_value(),
                          .holds_experts = holds_experts_,
                          .experts_on_gpu = plan_.experts_on_gpu()},
                         watcher);
}

}  // namespace gloam
