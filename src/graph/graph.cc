#include "graph/graph.h"

#include <algorithm>

namespace gloam {

const ValueInfo& Value::info() const { return graph->values()[id]; }

Value Graph::input(std::string name, const std::string& space, Index channels) {
  return input(std::move(name), add_space({.name = space}), channels);
}

Value Graph::input_ids(std::string name, const std::string& space) {
  return input_ids(std::move(name), add_space({.name = space}));
}

Value Graph::input(std::string name, int space, Index channels) {
  return add_input({std::move(name), ValueType::kFloat, space, channels});
}

Value Graph::input_ids(std::string name, int space) {
  return add_input({std::move(name), ValueType::kInteger, space, 1});
}

Value Graph::input_vector(std::string name, Index channels) {
  return input(std::move(name), add_space({"1", RowSpace::Kind::kSingle}), channels);
}

void Graph::output(std::string name, Value value) {
  set_name(value, std::move(name));
  outputs_.push_back(value.id);
}

Index Graph::rows_in(int space, Index given_rows) const {
  const RowSpace& info = spaces_[space];
  return info.parent < 0 ? given_rows : info.derived_rows(rows_in(info.parent, given_rows));
}

int Graph::add_space(RowSpace space) {
  const auto place = std::ranges::find(spaces_, space.name, &RowSpace::name) - spaces_.begin();
  if (place == std::ssize(spaces_)) spaces_.push_back(std::move(space));
  return static_cast<int>(place);
}

Value Graph::add_node(Operation operation, std::initializer_list<Value> inputs, int space, Index channels) {
  const Value result = add_value({.space = space, .channels = channels});
  Node& node = nodes_.emplace_back(std::move(operation), std::vector<int>(), result.id);
  for (const Value input : inputs) {
    if (input) node.inputs.push_back(input.id);  // The last may be optional.
  }
  return result;
}

Value Graph::add_value(ValueInfo info) {
  values_.push_back(std::move(info));
  return {this, static_cast<int>(values_.size()) - 1};
}

Value Graph::add_input(ValueInfo info) {
  const Value value = add_value(std::move(info));
  inputs_.push_back(value.id);
  return value;
}

}  // namespace gloam
