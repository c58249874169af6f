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

std::vector<bool> find_guessing_steps(const Graph& graph, std::span<const PlannedStep> steps) {
  enum class Use : std::uint8_t { kNone, kGuess, kResult };
  std::vector<Use> uses;  // For each value, the most that a later step makes of it.
  for (const ValueInfo& value : graph.values()) uses.push_back(value.name.empty() ? Use::kNone : Use::kResult);
  for (const int value : graph.outputs()) uses[value] = Use::kResult;
  std::vector<bool> only_guesses(steps.size());
  for (Index index = std::ssize(steps) - 1; index >= 0; --index) {
    const auto [reads, writes] = access_of(steps[index]);
    only_guesses[index] = std::ranges::all_of(writes, [&](int value) { return uses[value] == Use::kGuess; });
    const auto* node = std::get_if<const Node*>(&steps[index]);
    const bool is_experts = node != nullptr && std::holds_alternative<op::Experts>((*node)->operation);
    for (std::size_t input = 0; input < reads.size(); ++input) {
      const bool guesses = only_guesses[index] || (is_experts && input == op::Experts::kGuessInput);
      uses[reads[input]] = std::max(uses[reads[input]], guesses ? Use::kGuess : Use::kResult);
    }
  }
  return only_guesses;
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
  plan.only_guesses = find_guessing_steps(graph, plan.steps);
  plan.slots = assign_slots(graph, accesses);
  return plan;
}

Access access_of(const PlannedStep& step) {
  return std::visit([](const auto& content) { return gloam::access_of(content); }, step);
}

}  // namespace gloam::cpu
