// Writing an ONNX graph.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "onnx/ports.h"

namespace gloam::onnx {

using Attributes = std::map<std::string, std::variant<Index, float, std::string, std::vector<Index>>>;

class Builder {
 public:
  // Weights go into `path` + ".data" as they are given.
  Builder(fs::path path, const std::string& graph_name);
  ~Builder();

  Name input(const Port& port);
  void output(const Port& port, const Name& value);

  // An operator of opset 24, or with the prefix "com.microsoft." one of ONNX Runtime's own.
  Name op(std::string_view type, const std::vector<Name>& inputs, const Attributes& attributes = {});
  std::vector<Name> op_with_outputs(int outputs, std::string_view type, const std::vector<Name>& inputs,
                                    const Attributes& attributes = {});
  Name cast(const Name& value, Type type) { return op("Cast", {value}, {{"to", static_cast<Index>(type)}}); }
  // The length of one axis, as a vector of one.
  Name extent(const Name& value, Index axis) { return op("Shape", {value}, {{"start", axis}, {"end", axis + 1}}); }
  Name unsqueeze(const Name& value, const std::vector<Index>& axes) { return op("Unsqueeze", {value, integers(axes)}); }
  // 0, 1, ... up to a length that extent() gave.
  Name count_up_to(const Name& length) { return op("Range", {integer(0), op("Squeeze", {length}), integer(1)}); }
  Name filled(const Name& shape, Index value, Type type) { return op("Expand", {cast(integer(value), type), shape}); }

  Name integer(Index value) { return constant(Type::kI64, {}, bytes_of(std::span(&value, 1))); }
  Name integers(const std::vector<Index>& values) {
    return constant(Type::kI64, {std::ssize(values)}, bytes_of(std::span(values)));
  }
  Name floats(const std::vector<float>& values) {
    return constant(Type::kF32, {std::ssize(values)}, bytes_of(std::span(values)));
  }

  // Starts a weight, whose bytes must then be appended in full.
  Name begin_weight(const std::string& name, Type type, const std::vector<Index>& shape);
  void append(std::string_view bytes);

  // Writes the graph.
  Interface finish(const std::map<std::string, std::string>& properties = {});

 private:
  struct Proto;

  Name constant(Type type, const std::vector<Index>& shape, std::string_view bytes);
  Name unused(const std::string& stem);

  fs::path path_;
  std::unique_ptr<Proto> proto_;
  std::unique_ptr<File> data_;
  std::map<std::string, int> uses_;
  std::map<std::string, Name> constants_;
};

}  // namespace gloam::onnx
