#include "onnx/ports.h"

#include <algorithm>

#include "onnx/model_file.h"

namespace gloam::onnx {
namespace {

Port port_of(const pb::ValueInfoProto& info) {
  const auto& tensor = info.type().tensor_type();
  Port port{info.name(), static_cast<Type>(tensor.elem_type())};
  for (const auto& dim : tensor.shape().dim()) {
    port.shape.push_back(dim.has_dim_value() ? Extent(dim.dim_value()) : Extent(dim.dim_param()));
  }
  return port;
}

void list_data_files(const pb::GraphProto& graph, std::map<std::string, Index>& files) {
  const auto list = [&](const pb::TensorProto& tensor) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
    if (!entries.contains("location")) return;
    const auto number = [&](const char* key) {
      return std::clamp<Index>(std::strtoll(entries[key].c_str(), nullptr, 10), 0, Index{1} << 60);
    };
    files[entries["location"]] = std::max(files[entries["location"]], number("offset") + number("length"));
  };
  std::ranges::for_each(graph.initializer(), list);
  for (const pb::NodeProto& node : graph.node()) {
    for (const pb::AttributeProto& attribute : node.attribute()) {
      list(attribute.t());
      if (attribute.has_g()) list_data_files(attribute.g(), files);
    }
  }
}

const Port* find_port(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end() ? nullptr : &*found;
}

}  // namespace

std::string_view name_of(Type type) {
  static const std::map<Type, std::string_view> kNames = {
      {Type::kF32, "float32"}, {Type::kU8, "uint8"},    {Type::kI32, "int32"},    {Type::kI64, "int64"},
      {Type::kBool, "bool"},   {Type::kF16, "float16"}, {Type::kBf16, "bfloat16"}};
  return kNames.contains(type) ? kNames.at(type) : "";
}

Index float_bytes(Type type) { return type == Type::kF32 ? 4 : 2; }

void narrow(std::span<const float> values, Type type, void* out) {
  if (type == Type::kF32) std::ranges::copy(values, static_cast<float*>(out));
  if (type == Type::kF16) std::ranges::transform(values, static_cast<std::uint16_t*>(out), to_f16);
  if (type == Type::kBf16) std::ranges::transform(values, static_cast<Bf16*>(out), to_bf16);
}

void widen(const void* values, Type type, std::span<float> out) {
  const std::span halves(static_cast<const std::uint16_t*>(values), out.size());
  if (type == Type::kF32) std::copy_n(static_cast<const float*>(values), out.size(), out.begin());
  if (type == Type::kF16) std::ranges::transform(halves, out.begin(), from_f16);
  if (type == Type::kBf16) std::ranges::transform(halves, out.begin(), from_bf16);
}

const Port* Interface::input(std::string_view name) const { return find_port(inputs, name); }
const Port* Interface::output(std::string_view name) const { return find_port(outputs, name); }

Interface read_interface(const fs::path& path) {
  const pb::ModelProto model = read_model(path);
  Interface interface;
  for (const auto& info : model.graph().input()) interface.inputs.push_back(port_of(info));
  for (const auto& info : model.graph().output()) interface.outputs.push_back(port_of(info));
  list_data_files(model.graph(), interface.data_files);
  return interface;
}

}  // namespace gloam::onnx
