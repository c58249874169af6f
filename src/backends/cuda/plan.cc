#include "backends/cuda/plan.h"

#include <algorithm>

namespace gloam::cuda {
namespace {

constexpr Index kInt4LoadColumns = 32;  // They must share a scale.

Packing packing_of(const op::Linear& linear, Precision chosen) {
  const Precision precision = std::max(chosen, linear.least_precision);
  if (precision > Precision::kInt8) return {precision == Precision::kF32 ? Form::kF32 : Form::kBf16};
  const Grouping grouping =
      linear.weight.grouping.value_or(default_grouping(precision == Precision::kInt4 ? 4 : 8, linear.weight.columns));
  return {grouping.bits == 4 && grouping.group >= kInt4LoadColumns ? Form::kInt4 : Form::kInt8, grouping};
}

template <class Kind>
bool is(const Node& node) {
  return std::holds_alternative<Kind>(node.operation);
}

// Which of a node's inputs are keys or values.
std::vector<int> key_inputs(const Node& node) {
  if (is<op::Attention>(node)) return {1, 2};
  if (is<op::LatentAttention>(node)) return {2, 3};
  if (is<op::SelectKeys>(node)) return {2};
  return {};
}

class Planner {
 public:
  Planner(const Graph& graph, Precision precision) : graph_(graph), precision_(precision) {
    for (const ValueInfo& info : graph.values()) plan_.values.push_back({info.space, info.channels});
    plan_.kept_bytes.resize(graph.spaces().size());
  }

  Plan make() {
    const auto alike = [&](const op::Linear& a, const op::Linear& b) {
      return a.heads == 1 && b.heads == 1 && packing_of(a, precision_) == packing_of(b, precision_);
    };
    const std::vector<FusedStep> fused = split_wide_products(fuse(graph_, alike));
    for (const FusedStep& step : fused) {
      std::visit([&](const auto& content) { count_reads(gloam::access_of(content)); }, step);
    }
    for (const FusedStep& step : fused) std::visit([&](const auto& content) { add(content); }, step);
    narrow_values();
    give_slots();
    return std::move(plan_);
  }

 private:
  static std::vector<FusedStep> split_wide_products(std::vector<FusedStep> steps) {
    for (auto step = steps.begin(); step != steps.end(); ++step) {
      auto* product = std::get_if<FusedProduct>(&*step);
      if (product == nullptr || product->branches.size() <= kMostOutlets) continue;
      FusedProduct rest{product->input, nullptr, {product->branches.begin() + kMostOutlets, product->branches.end()}};
      product->branches.resize(kMostOutlets);
      step = std::prev(steps.insert(std::next(step), std::move(rest)));
    }
    return steps;
  }

  void count_reads(const Access& access) {
    for (const int value : access.reads) ++reads_[value];
  }

  // Whether a kernel makes it, and nobody outside the program sees it.
  bool is_inner(int value) const {
    const auto made_on_host = [&](const Node& node) { return is<op::Embed>(node) || is<op::Experts>(node); };
    const auto maker = std::ranges::find(graph_.nodes(), value, &Node::output);
    return graph_.values()[value].name.empty() && maker != graph_.nodes().end() && !made_on_host(*maker);
  }
  bool is_private(int value) const { return reads_[value] == 1 && is_inner(value); }

  // The end, if no step does.
  auto step_that_makes(int value) {
    const auto last = std::find_if(plan_.steps.rbegin(), plan_.steps.rend(), [&](const PlannedStep& step) {
      return std::ranges::count(access_of(step).writes, value) > 0;
    });
    return last == plan_.steps.rend() ? plan_.steps.end() : std::prev(last.base());
  }

  void add(const FusedProduct& fused) {
    Product product{fused, packing_of(*fused.branches[0].linear, precision_)};
    const auto maker = std::ranges::find(graph_.nodes(), product.input, &Node::output);
    if (is_private(product.input) && is<op::Norm>(*maker) && product.conv == nullptr && product.heads() == 1) {
      plan_.steps.erase(step_that_makes(product.input));
      product.norm = &*maker;
      product.input = maker->inputs[0];
    }
    plan_.steps.emplace_back(std::move(product));
  }

  void add(const Node* node) {
    if (is<op::Embed>(*node)) return plan_.lookups.push_back(node);
    if (is<op::Rope>(*node) && fuse_rope(*node)) return;
    Node step = *node;
    for (const int input : key_inputs(step)) step.inputs[input] = as_keys(step, step.inputs[input]);
    plan_.steps.emplace_back(std::move(step));
  }

  bool fuse_rope(const Node& rope) {
    if (!is_private(rope.inputs[0]) || std::get<op::Rope>(rope.operation).head_size % 2 != 0) return false;
    const auto maker = step_that_makes(rope.inputs[0]);
    auto* product = std::get_if<Product>(&*maker);
    if (product == nullptr || product->heads() > 1 || step_that_makes(rope.inputs[1]) >= maker) return false;
    const auto branch = std::ranges::find(product->branches, rope.inputs[0], &Branch::output);
    const Node*& own = product->ropes.at(branch - product->branches.begin());
    if (own != nullptr || branch->gated != nullptr || branch->factor >= 0 || branch->addend >= 0) return false;
    own = &rope;
    branch->output = rope.output;
    return true;
  }

  // The value, or a copy of it, with the type and the place that `reader` needs.
  int as_keys(const Node& reader, int value) {
    const auto* attention = std::get_if<op::Attention>(&reader.operation);
    Storage storage = plan_.values[value];
    storage.is_bf16 = precision_ != Precision::kF32;
    if (attention == nullptr || attention->cache != KeyCache::kNone) {
      storage.kept_at = plan_.kept_bytes[storage.space];
      plan_.kept_bytes[storage.space] += storage.row_bytes();
    }
    if (is_private(value)) {
      plan_.values[value] = storage;
      return value;
    }
    const auto copy = static_cast<int>(plan_.values.size());
    plan_.values.push_back(storage);
    plan_.steps.emplace_back(Node{op::Channels{0}, {value}, copy});
    return copy;
  }

  void narrow_values() {
    std::vector<int> rounding_reads(plan_.values.size());
    for (const PlannedStep& step : plan_.steps) {
      if (const auto* product = std::get_if<Product>(&step)) {
        const bool fine = std::ranges::any_of(product->branches, [](const Branch& b) { return b.linear->fine_inputs; });
        if (product->packing.form != Form::kF32 && product->norm == nullptr && !fine) ++rounding_reads[product->input];
      } else if (const Node& node = std::get<Node>(step); is<op::Attention>(node) && precision_ != Precision::kF32) {
        ++rounding_reads[node.inputs[0]];
      }
    }
    for (int value = 0; value < std::ssize(reads_); ++value) {
      if (reads_[value] > 0 && rounding_reads[value] == reads_[value] && is_inner(value))
        plan_.values[value].is_bf16 = true;
    }
  }

  void give_slots() {
    const std::vector<Storage>& values = plan_.values;
    std::vector<Access> accesses;
    for (const PlannedStep& step : plan_.steps) {
      std::erase_if(accesses.emplace_back(access_of(step)).writes, [&](int v) { return values[v].kept_at >= 0; });
    }
    accesses.push_back({.reads = graph_.outputs()});
    plan_.slots = assign_slots(accesses, values.size(), [&](int a, int b) {
      return values[a].space == values[b].space && values[a].row_bytes() == values[b].row_bytes();
    });
  }

  const Graph& graph_;
  Precision precision_;
  std::vector<int> reads_ = std::vector<int>(graph_.values().size());
  Plan plan_;
};

}  // namespace

Plan make_plan(const Graph& graph, Precision precision) { return Planner(graph, precision).make(); }

Access access_of(const PlannedStep& step) {
  const auto* product = std::get_if<Product>(&step);
  if (product == nullptr) return gloam::access_of(&std::get<Node>(step));
  Access access = gloam::access_of(*product);
  if (product->norm != nullptr) std::ranges::copy(product->norm->inputs, std::back_inserter(access.reads));
  for (const Node* rope : product->ropes) {
    if (rope != nullptr) access.reads.push_back(rope->inputs[1]);
  }
  return access;
}

}  // namespace gloam::cuda
