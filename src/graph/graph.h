// A model's computation, recorded once and then run or written by a back end.
//
// A value is rows x channels, time-major. Its rows belong to a row space, such as "mel frames" or "tokens", whose
// length is known only when the graph runs and differs from sequence to sequence.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/operations.h"

namespace gloam {

class Graph;

enum class ValueType : std::uint8_t { kFloat, kInteger };

struct RowSpace {
  enum class Kind : std::uint8_t {
    kGiven,    // As many rows as the caller feeds.
    kDerived,  // (multiplier * parent + slack) / divisor.
    kChosen,   // As many of the parent's last rows as the caller asks for.
    kSingle,   // One row: a vector that holds for the whole sequence.
  };

  std::string name;
  Kind kind = Kind::kGiven;
  int parent = -1;
  Index divisor = 1;
  Index slack = 0;
  Index multiplier = 1;

  Index derived_rows(Index parent_rows) const { return (multiplier * parent_rows + slack) / divisor; }
};

struct ValueInfo {
  std::string name;  // Of inputs, outputs and the intermediates that a trace shows; otherwise empty.
  ValueType type = ValueType::kFloat;
  int space = 0;
  Index channels = 0;
};

struct Node {
  Operation operation;
  std::vector<int> inputs;
  int output = 0;
};

// A handle on a value, for use while its graph is being recorded.
struct Value {
  Graph* graph = nullptr;
  int id = -1;

  explicit operator bool() const { return graph != nullptr; }
  const ValueInfo& info() const;
  Index channels() const { return info().channels; }
};

class Graph {
 public:
  explicit Graph(std::string name) : name_(std::move(name)) {}

  // Inputs that name the same row space must be fed the same number of rows.
  Value input(std::string name, const std::string& space, Index channels);
  Value input_ids(std::string name, const std::string& space);
  // In a space that exists, such as one that derived_space() gave.
  Value input(std::string name, int space, Index channels);
  Value input_ids(std::string name, int space);
  Value input_vector(std::string name, Index channels);
  void output(std::string name, Value value);

  const std::string& name() const { return name_; }
  const std::vector<RowSpace>& spaces() const { return spaces_; }
  const std::vector<ValueInfo>& values() const { return values_; }
  const std::vector<Node>& nodes() const { return nodes_; }  // Each after those that it reads.
  const std::vector<int>& inputs() const { return inputs_; }
  const std::vector<int>& outputs() const { return outputs_; }

  bool is_vector(int value) const { return spaces_[values_[value].space].kind == RowSpace::Kind::kSingle; }

  // The length of `space` when the given space that it derives from has `given_rows`.
  Index rows_in(int space, Index given_rows) const;

  // For the functions of graph/record.h.
  int add_space(RowSpace space);
  Value add_node(Operation operation, std::initializer_list<Value> inputs, int space, Index channels);
  void set_name(Value value, std::string name) { values_[value.id].name = std::move(name); }

 private:
  Value add_value(ValueInfo info);
  Value add_input(ValueInfo info);

  std::string name_;
  std::vector<RowSpace> spaces_;
  std::vector<ValueInfo> values_;
  std::vector<Node> nodes_;
  std::vector<int> inputs_;
  std::vector<int> outputs_;
};

}  // namespace gloam
