#include "backends/cpu/plan.h"

#include <algorithm>

namespace gloam::cpu {
namespace {

StripLayout layout_of(const op::Linear& linear, Precision chosen) {
  const Precision precision = std::max(chosen, linear.least_precision);
  const std::optional<Grouping>& stored = linear.weight.grouping;
  const Index inputs = linear.weight.columns;
  StripLayout layout = !stored || precision > Precision::kInt8 ? strip_layout(precision, inputs)
                       : linear.weight.blocks != nullptr       ? strip_layout(*linear.weight.blocks, inputs)
                                                               : strip_layout(*stored, inputs);
  if (linear.is_sensitive && !stored && precision == Precision::kInt4) layout = five_bit_layout(inputs);
  layout.two_terms = linear.fine_inputs && layout.quantized();
  return layout;
}

}  // namespace

Plan make_plan(const Graph& graph, Precision precision) {
  const auto alike = [&](const op::Linear& a, const op::Linear& b) {
    return layout_of(a, precision) == layout_of(b, precision);
  };
  Plan plan;
  std::vector<Access> accesses;
  for (const FusedStep& step : fuse(graph, alike)) {
    if (const auto* matmul = std::get_if<FusedMatmul>(&step)) {
      plan.steps.emplace_back(Matmul{*matmul, layout_of(*matmul->branches[0].linear, precision)});
    } else {
      plan.steps.emplace_back(std::get<const Node*>(step));
    }
    accesses.push_back(access_of(plan.steps.back()));
  }
  plan.slots = assign_slots(graph, accesses);
  return plan;
}

Access access_of(const PlannedStep& step) {
  return std::visit([](const auto& content) { return gloam::access_of(content); }, step);
}

}  // namespace gloam::cpu
