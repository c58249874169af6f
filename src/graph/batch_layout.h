// Where each sequence's rows lie among the packed rows of one run.
#pragma once

#include <algorithm>
#include <vector>

#include "graph/graph.h"
#include "graph/program.h"

namespace gloam {

class BatchLayout {
 public:
  explicit BatchLayout(const Graph& graph);

  // Throws unless each input has as many rows as the others imply, and every operation can take them.
  void lay_out(std::span<const Sequence> batch);

  const Graph& graph() const { return graph_; }
  std::span<const Sequence> batch() const { return batch_; }

  Index channels(int value) const { return graph_.values()[value].channels; }
  Index rows(int value) const { return starts_of(value).back(); }
  Index first_row(int value, Index sequence) const { return starts_of(value)[sequence]; }
  Index rows(int value, Index sequence) const { return first_row(value, sequence + 1) - first_row(value, sequence); }
  Index sequence_of(int value, Index row) const {
    return std::ranges::upper_bound(starts_of(value), row) - starts_of(value).begin() - 1;
  }

  // Of a row within its sequence, counting the rows of earlier runs.
  Index position(int value, Index row) const;

  // Of a value that is one of the graph's inputs.
  std::span<const TokenId> ids(int value, Index sequence) const;

 protected:
  const std::vector<Index>& starts_in(int space) const { return starts_[space]; }
  Index first_position(int space, Index sequence) const;

 private:
  const std::vector<Index>& starts_of(int value) const { return starts_[graph_.values()[value].space]; }
  Index count_rows(int space, Index sequence) const;
  void check(const Node& node, Index sequence) const;

  const Graph& graph_;
  std::vector<const Node*> choosy_nodes_;  // Those that cannot take just any rows.
  std::span<const Sequence> batch_;
  std::vector<std::vector<Index>> starts_;  // [space][sequence + 1]
};

}  // namespace gloam
