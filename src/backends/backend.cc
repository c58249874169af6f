#include "backends/backend.h"

namespace gloam {
namespace {

Index rows_in(const GraphRun& run, int index) {
  const Graph& graph = *run.graph;
  const RowSpace& space = graph.spaces()[index];
  if (space.kind == RowSpace::Kind::kDerived) return space.derived_rows(rows_in(run, space.parent));
  if (space.kind != RowSpace::Kind::kGiven) return 1;
  std::size_t input = 0;
  while (graph.values()[graph.inputs()[input]].space != index) ++input;
  return run.input_rows.at(input);
}

}  // namespace

Index GraphRun::rows_of(int value) const { return rows_in(*this, graph->values()[value].space); }

}  // namespace gloam
