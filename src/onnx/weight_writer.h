// Streams weights into a graph's data file, and records the operators that use them.
#pragma once

#include "base/thread_pool.h"
#include "onnx/builder.h"
#include "weights/weight.h"

namespace gloam::onnx {

// The type of floats at a precision. Integer weights work on F32.
Type float_type(Precision precision);

// A weight that arrived quantized keeps its codes, whatever precision is asked for.
class WeightWriter {
 public:
  // `precision` is that of the graph as a whole.
  WeightWriter(Builder& builder, Precision precision, bool asymmetric, ThreadPool& pool, Watcher& watcher)
      : builder_(builder),
        type_(float_type(precision)),
        exact_(precision == Precision::kF32),
        asymmetric_(asymmetric),
        pool_(pool),
        watcher_(watcher) {}

  Name vector(const Weight& weight) { return write_rows(weight, type_, {weight.columns}); }
  // [outputs, channels, taps]
  Name convolution_kernel(const Weight& weight, Index taps);

  // The table's row for each id.
  Name look_up(const Weight& table, Precision precision, const Name& ids);
  // x · weightᵀ. A table that has been looked up is not written again, if both uses can read the same bytes.
  Name multiply(const Name& x, const Weight& weight, Precision precision);

 private:
  // A matrix in the file: floats, or else codes with their scales and perhaps their zeros.
  struct Stored {
    Type type;
    std::optional<Grouping> grouping;
    Name values;
    Name scales;
    Name zeros;
  };

  Stored form_of(const Weight& weight, Precision precision) const;
  Name in_own_type(const Name& value, Type type) { return type == type_ ? value : builder_.cast(value, type_); }
  Name write_rows(const Weight& weight, Type type, const std::vector<Index>& shape);
  Name write_transposed(const Weight& weight, Type type);
  void write_codes(const Weight& weight, Grouping grouping, const std::vector<Index>& shape, Stored& stored);

  Builder& builder_;
  Type type_;
  bool exact_;
  bool asymmetric_;
  ThreadPool& pool_;
  Watcher& watcher_;
  std::map<std::string, Stored> shareable_tables_;
};

}  // namespace gloam::onnx
