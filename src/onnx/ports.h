// The ports of an ONNX graph, and the types of their elements.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/element.h"
#include "base/file.h"

namespace gloam::onnx {

// The numbers are ONNX's.
enum class Type : std::uint8_t { kF32 = 1, kU8 = 2, kI32 = 6, kI64 = 7, kBool = 9, kF16 = 10, kBf16 = 16 };

// As package metadata spells it, such as "float32". Empty for a type that is not listed above.
std::string_view name_of(Type type);

inline bool is_float(Type type) { return type == Type::kF32 || type == Type::kF16 || type == Type::kBf16; }

// Converts between floats and the elements of a float type.
Index float_bytes(Type type);
void narrow(std::span<const float> values, Type type, void* out);
void widen(const void* values, Type type, std::span<float> out);

using Name = std::string;
using Extent = std::variant<Index, std::string>;  // A number, or a symbol.

struct Port {
  Name name;
  Type type = Type::kF32;
  std::vector<Extent> shape;
};

struct Interface {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, Index> data_files;  // Relative to the graph's folder, each with the bytes that it must have.

  const Port* input(std::string_view name) const;
  const Port* output(std::string_view name) const;
};

Interface read_interface(const fs::path& path);

}  // namespace gloam::onnx
