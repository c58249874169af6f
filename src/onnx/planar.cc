#include "onnx/planar.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "onnx/model_file.h"

namespace gloam::onnx {
namespace {

constexpr int kFirstOpsetWithAxesAsInput = 13;
constexpr const char* kHeightAxis = "gloam.height_axis";

bool is_along_a_line(const pb::NodeProto& node) {
  return node.op_type() == "Conv" && node.input_size() >= 2 && node.output_size() == 1 &&
         std::ranges::any_of(node.attribute(), [](const pb::AttributeProto& attribute) {
           return attribute.name() == "kernel_shape" && attribute.ints_size() == 1;
         });
}

void add_height(pb::AttributeProto& attribute) {
  const int of_height = attribute.name() == "pads" ? 0 : 1;  // The others are sizes, strides and dilations.
  const std::vector<Index> of_width(attribute.ints().begin(), attribute.ints().end());
  attribute.clear_ints();
  for (const Index each : of_width) {
    attribute.add_ints(of_height);
    attribute.add_ints(each);
  }
}

void add_reshaping(pb::GraphProto& graph, const char* type, const std::string& from, const std::string& to) {
  pb::NodeProto& node = *graph.add_node();
  node.set_op_type(type);
  node.add_input(from);
  node.add_input(kHeightAxis);
  node.add_output(to);
}

void add_planar(pb::GraphProto& graph, pb::NodeProto convolution) {
  const std::string output = convolution.output(0);
  for (const int index : {0, 1}) {  // The input and the weights.
    const std::string planar = output + ".planar_input_" + std::to_string(index);
    add_reshaping(graph, "Unsqueeze", convolution.input(index), planar);
    convolution.set_input(index, planar);
  }
  std::ranges::for_each(*convolution.mutable_attribute(), add_height);
  convolution.set_output(0, output + ".planar");
  *graph.add_node() = std::move(convolution);
  add_reshaping(graph, "Squeeze", output + ".planar", output);
}

}  // namespace

std::string with_planar_convolutions(const fs::path& path) {
  pb::ModelProto model = read_model(path);
  if (std::ranges::none_of(model.opset_import(), [](const pb::OperatorSetIdProto& opset) {
        return opset.domain().empty() && opset.version() >= kFirstOpsetWithAxesAsInput;
      }))
    return model.SerializeAsString();

  pb::GraphProto& graph = *model.mutable_graph();
  pb::TensorProto& axis = *graph.add_initializer();
  axis.set_name(kHeightAxis);
  axis.set_data_type(pb::TensorProto::INT64);
  axis.add_dims(1);
  axis.add_int64_data(2);
  for (pb::NodeProto& node : std::exchange(*graph.mutable_node(), {})) {
    if (is_along_a_line(node))
      add_planar(graph, std::move(node));
    else
      *graph.add_node() = std::move(node);
  }
  return model.SerializeAsString();
}

}  // namespace gloam::onnx
