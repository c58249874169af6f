#include "graph/slots.h"

#include <algorithm>

#include "base/types.h"

namespace gloam {

Slots assign_slots(std::span<const Access> steps, std::size_t values, const std::function<bool(int, int)>& same_size) {
  std::vector<Index> last_read(values, 0);
  for (Index step = 0; step < std::ssize(steps); ++step) {
    for (const int value : steps[step].reads) last_read[value] = step;
  }
  Slots slots{std::vector(values, -1)};
  std::vector<Index> busy_through;  // For each slot, the last step that needs its content.
  for (Index step = 0; step < std::ssize(steps); ++step) {
    for (const int value : steps[step].writes) {
      const auto suits = [&](int slot) {
        return busy_through[slot] < step && same_size(slots.first_value[slot], value);
      };
      int slot = 0;
      while (slot < std::ssize(busy_through) && !suits(slot)) ++slot;
      if (slot == std::ssize(busy_through)) {
        busy_through.emplace_back();
        slots.first_value.push_back(value);
      }
      busy_through[slot] = std::max(step, last_read[value]);
      slots.of_value[value] = slot;
    }
  }
  return slots;
}

Slots assign_slots(const Graph& graph, std::vector<Access> steps) {
  steps.insert(steps.begin(), {.writes = graph.inputs()});
  steps.push_back({.reads = graph.outputs()});
  const std::vector<ValueInfo>& values = graph.values();
  return assign_slots(steps, values.size(), [&](int a, int b) {
    return values[a].space == values[b].space && values[a].channels == values[b].channels;
  });
}

}  // namespace gloam
