// The slow, obvious twin of a back end: each operation as the comments of graph/operations.h define it.
#pragma once

#include "graph/graph.h"

namespace gloam::plain {

// The graph's first output for one whole sequence. Integer inputs are given as floats.
Matrix evaluate(const Graph& graph, const std::vector<Matrix>& inputs, Index chosen_rows);

}  // namespace gloam::plain
