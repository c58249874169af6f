#include "graph/batch_layout.h"

#include "base/error.h"

namespace gloam {

BatchLayout::BatchLayout(const Graph& graph) : graph_(graph), starts_(graph.spaces().size()) {
  for (const Node& node : graph.nodes()) {
    if (std::holds_alternative<op::Embed>(node.operation) || std::holds_alternative<op::AddPositions>(node.operation) ||
        std::holds_alternative<op::Splice>(node.operation) || std::holds_alternative<op::Reflect>(node.operation)) {
      choosy_nodes_.push_back(&node);
    }
  }
}

void BatchLayout::lay_out(std::span<const Sequence> batch) {
  batch_ = batch;
  for (int space = 0; space < std::ssize(starts_); ++space) {
    std::vector<Index>& starts = starts_[space];
    starts.assign(1, 0);
    for (Index sequence = 0; sequence < std::ssize(batch); ++sequence)
      starts.push_back(starts.back() + count_rows(space, sequence));
  }
  for (Index input = 0; input < std::ssize(graph_.inputs()); ++input) {
    const int value = graph_.inputs()[input];
    for (Index sequence = 0; sequence < std::ssize(batch); ++sequence) {
      if (const Index given = batch[sequence].inputs.at(input).rows; given != rows(value, sequence))
        fail("{} has {} rows where {} are needed", graph_.values()[value].name, given, rows(value, sequence));
    }
  }
  for (const Node* node : choosy_nodes_) {
    for (Index sequence = 0; sequence < std::ssize(batch); ++sequence) check(*node, sequence);
  }
}

void BatchLayout::check(const Node& node, Index sequence) const {
  const int x = node.inputs[0];
  const Index count = rows(x, sequence);
  if (const auto* embed = std::get_if<op::Embed>(&node.operation)) {
    for (const TokenId id : ids(x, sequence)) {
      if (id < 0 || id >= embed->table.rows)
        fail("token id {} is outside the model's vocabulary of {}", id, embed->table.rows);
    }
  } else if (const auto* add = std::get_if<op::AddPositions>(&node.operation)) {
    if (const Index end = count > 0 ? position(x, first_row(x, sequence)) + count : 0; end > add->table.rows)
      fail("position {} is beyond the {} of {}", end, add->table.rows, add->table.name);
  } else if (const auto* splice = std::get_if<op::Splice>(&node.operation)) {
    const Index wanted = std::ranges::count(ids(node.inputs[1], sequence), splice->placeholder);
    if (const Index given = rows(node.inputs[2], sequence); wanted != given)
      fail("the ids hold {} placeholders (id {}) for {} audio rows", wanted, splice->placeholder, given);
  } else if (count < 2) {
    fail("a reflection needs two rows");
  }
}

Index BatchLayout::count_rows(int space, Index sequence) const {
  const RowSpace& info = graph_.spaces()[space];
  if (info.kind == RowSpace::Kind::kGiven) {
    Index input = 0;
    while (graph_.values()[graph_.inputs()[input]].space != space) ++input;
    return batch_[sequence].inputs.at(input).rows;
  }
  if (info.kind == RowSpace::Kind::kSingle) return 1;
  const Index parent_rows = starts_[info.parent][sequence + 1] - starts_[info.parent][sequence];
  if (info.kind == RowSpace::Kind::kDerived) return info.derived_rows(parent_rows);
  const Index chosen = batch_[sequence].chosen_rows;
  if (chosen < 0 || chosen > parent_rows) fail("cannot choose {} of {} rows", chosen, parent_rows);
  return chosen;
}

Index BatchLayout::first_position(int space, Index sequence) const {
  const KvCache* cache = batch_[sequence].cache;
  return cache != nullptr && space == graph_.values()[graph_.inputs()[0]].space ? cache->length() : 0;
}

Index BatchLayout::position(int value, Index row) const {
  const Index sequence = sequence_of(value, row);
  return first_position(graph_.values()[value].space, sequence) + row - first_row(value, sequence);
}

std::span<const TokenId> BatchLayout::ids(int value, Index sequence) const {
  const Index input = std::ranges::find(graph_.inputs(), value) - graph_.inputs().begin();
  return batch_[sequence].inputs.at(input).on_host<TokenId>();
}

}  // namespace gloam
