#include "onnx/builder.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <onnx/onnx_pb.h>

#include "base/error.h"

namespace gloam::onnx {
namespace {

namespace pb = ::ONNX_NAMESPACE;

constexpr int kIrVersion = 11;
constexpr int kOpset = 24;
constexpr std::string_view kRuntimeDomain = "com.microsoft";
constexpr Index kWeightAlignment = 4096;  // Mapped weights can fail on a GPU below 256.

void describe(const Port& port, pb::ValueInfoProto& info) {
  info.set_name(port.name);
  auto& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(port.type));
  auto& shape = *tensor.mutable_shape();
  for (const Extent& extent : port.shape) {
    std::visit(Overloaded{[&](Index size) { shape.add_dim()->set_dim_value(size); },
                          [&](const std::string& symbol) { shape.add_dim()->set_dim_param(symbol); }},
               extent);
  }
}

pb::TensorProto& add_tensor(pb::GraphProto& graph, const Name& name, Type type, const std::vector<Index>& shape) {
  pb::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(static_cast<int>(type));
  tensor.mutable_dims()->Assign(shape.begin(), shape.end());
  return tensor;
}

void set(pb::StringStringEntryProto& entry, const std::string& key, const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

}  // namespace

struct Builder::Proto {
  pb::ModelProto model;
  pb::GraphProto& graph = *model.mutable_graph();
  std::map<Name, Name> port_names;  // For each value that is an output.
};

Builder::Builder(fs::path path, const std::string& graph_name)
    : path_(std::move(path)), proto_(std::make_unique<Proto>()) {
  make_folders(path_.parent_path());
  proto_->graph.set_name(graph_name);
}

Builder::~Builder() = default;

Name Builder::input(const Port& port) {
  describe(port, *proto_->graph.add_input());
  return port.name;
}

void Builder::output(const Port& port, const Name& value) {
  describe(port, *proto_->graph.add_output());
  // The value is renamed where it can be, because an Identity costs a copy of a whole cache.
  const bool computed = value.starts_with('/') && !proto_->port_names.contains(value);
  proto_->port_names[computed ? value : op("Identity", {value})] = port.name;
}

Name Builder::op(std::string_view type, const std::vector<Name>& inputs, const Attributes& attributes) {
  return op_with_outputs(1, type, inputs, attributes)[0];
}

std::vector<Name> Builder::op_with_outputs(int outputs, std::string_view type, const std::vector<Name>& inputs,
                                           const Attributes& attributes) {
  pb::NodeProto& node = *proto_->graph.add_node();
  if (type.starts_with(kRuntimeDomain)) {
    node.set_domain(std::string(kRuntimeDomain));
    type.remove_prefix(kRuntimeDomain.size() + 1);
  }
  node.set_op_type(std::string(type));
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  for (int index = 0; index < outputs; ++index) node.add_output(unused("/" + node.op_type()));
  node.set_name(node.output(0));
  for (const auto& [name, value] : attributes) {
    pb::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(std::visit(
        Overloaded{[&](Index number) { return attribute.set_i(number), pb::AttributeProto::INT; },
                   [&](float number) { return attribute.set_f(number), pb::AttributeProto::FLOAT; },
                   [&](const std::string& text) { return attribute.set_s(text), pb::AttributeProto::STRING; },
                   [&](const std::vector<Index>& list) {
                     return attribute.mutable_ints()->Assign(list.begin(), list.end()), pb::AttributeProto::INTS;
                   }},
        value));
  }
  return {node.output().begin(), node.output().end()};
}

Name Builder::constant(Type type, const std::vector<Index>& shape, std::string_view bytes) {
  Name& name = constants_[fmt::format("{} {} {}", name_of(type), shape, bytes)];
  if (name.empty()) add_tensor(proto_->graph, name = unused("constant"), type, shape).set_raw_data(std::string(bytes));
  return name;
}

Name Builder::unused(const std::string& stem) {
  const int use = uses_[stem]++;
  return use == 0 ? stem : fmt::format("{}_{}", stem, use);
}

Name Builder::begin_weight(const std::string& name, Type type, const std::vector<Index>& shape) {
  if (!data_) data_ = std::make_unique<File>(path_.string() + ".data", O_WRONLY | O_CREAT | O_TRUNC);
  append(std::string(round_up(data_->size(), kWeightAlignment) - data_->size(), '\0'));
  Index length = type == Type::kU8 ? 1 : float_bytes(type);
  for (const Index size : shape) length *= size;
  pb::TensorProto& tensor = add_tensor(proto_->graph, unused(name), type, shape);
  tensor.set_data_location(pb::TensorProto::EXTERNAL);
  set(*tensor.add_external_data(), "location", data_->path().filename());
  set(*tensor.add_external_data(), "offset", std::to_string(data_->size()));
  set(*tensor.add_external_data(), "length", std::to_string(length));
  return tensor.name();
}

void Builder::append(std::string_view bytes) { data_->write(bytes); }

Interface Builder::finish(const std::map<std::string, std::string>& properties) {
  for (pb::NodeProto& node : *proto_->graph.mutable_node()) {
    for (auto* names : {node.mutable_input(), node.mutable_output()}) {
      for (Name& name : *names) {
        if (proto_->port_names.contains(name)) name = proto_->port_names.at(name);
      }
    }
  }
  pb::ModelProto& model = proto_->model;
  model.set_ir_version(kIrVersion);
  model.set_producer_name("gloam");
  model.set_producer_version(GLOAM_VERSION);
  for (const auto& [domain, version] : {std::pair(std::string_view(), kOpset), {kRuntimeDomain, 1}}) {
    auto& opset = *model.add_opset_import();
    opset.set_domain(std::string(domain));
    opset.set_version(version);
  }
  for (const auto& [key, value] : properties) set(*model.add_metadata_props(), key, value);
  if (data_) data_->sync();
  write_file(path_, model.SerializeAsString());
  return read_interface(path_);
}

}  // namespace gloam::onnx
