#include <algorithm>
#include <mutex>
#include <optional>

#include "backends/onnx/backend.h"
#include "backends/onnx/provider.h"
#include "base/error.h"
#include "onnx/planar.h"

namespace gloam::ort {
namespace {

using onnx::Port;
using onnx::Type;

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  return names;
}

class OnnxNetwork : public Network {
 public:
  OnnxNetwork(fs::path path, std::string_view provider, int threads, Convolutions convolutions)
      : provider_(provider, threads, false),
        path_(std::move(path)),
        interface_(onnx::read_interface(path_)),
        is_planar_(convolutions == Convolutions::kPlanar && interface_.data_files.empty()) {}

  std::vector<std::string> input_names() const override { return names_of(interface_.inputs); }
  std::vector<std::string> output_names() const override { return names_of(interface_.outputs); }

  NamedTensors run(const NamedTensors& inputs, Watcher& watcher) override try {
    Ort::Session& session = loaded(watcher);
    Ort::IoBinding binding(session);
    for (const auto& [name, tensor] : inputs) binding.BindInput(name.c_str(), value_of(name, tensor));
    for (const Port& port : interface_.outputs) binding.BindOutput(port.name.c_str(), host_memory());
    run_watched(session, binding, watcher);
    NamedTensors outputs;
    for (auto port = interface_.outputs.begin(); const Ort::Value& value : binding.GetOutputValues()) {
      outputs[port->name] = tensor_of(*port, value);
      ++port;
    }
    return outputs;
  } catch (const Ort::Exception& error) {
    fail("ONNX Runtime cannot run {}: {}", path_.string(), error.what());
  }

 private:
  Ort::Session& loaded(Watcher& watcher) {
    const std::scoped_lock guard(loading_);
    if (!session_) session_ = provider_.load(path_, watcher, is_planar_ ? onnx::with_planar_convolutions(path_) : "");
    return *session_;
  }

  // Calls visit(T()) with the C++ type of an integer port's elements.
  template <class Visit>
  void with_integer_type(const Port& port, const Visit& visit) const {
    if (port.type == Type::kI64) return visit(Index());
    if (port.type == Type::kI32) return visit(std::int32_t());
    if (port.type == Type::kU8 || port.type == Type::kBool) return visit(std::uint8_t());
    fail("{}: the port {} has a type that gloam does not read", path_.string(), port.name);
  }

  Ort::Value value_of(const std::string& name, const HostTensor& tensor) const {
    const Port* port = interface_.input(name);
    if (port == nullptr) fail("{} has no input {}", path_.string(), name);
    Ort::Value value = host_tensor(port->type, tensor.shape);
    const auto* floats = std::get_if<std::vector<float>>(&tensor.values);
    const std::size_t count = std::visit([](const auto& values) { return values.size(); }, tensor.values);
    if (is_float(port->type) != (floats != nullptr) || count != value.GetTensorTypeAndShapeInfo().GetElementCount())
      fail("{}: the values for {} are not of its type, or do not fill their shape", path_.string(), name);
    if (floats != nullptr) {
      onnx::narrow(*floats, port->type, value.GetTensorMutableRawData());
      return value;
    }
    with_integer_type(*port, [&]<class T>(T) {
      std::ranges::transform(std::get<std::vector<Index>>(tensor.values),
                             static_cast<T*>(value.GetTensorMutableRawData()),
                             [](Index each) { return static_cast<T>(each); });
    });
    return value;
  }

  HostTensor tensor_of(const Port& port, const Ort::Value& value) const {
    const auto info = value.GetTensorTypeAndShapeInfo();
    HostTensor tensor{info.GetShape()};
    if (is_float(port.type)) {
      onnx::widen(value.GetTensorRawData(), port.type,
                  tensor.values.emplace<std::vector<float>>(info.GetElementCount()));
      return tensor;
    }
    with_integer_type(port, [&]<class T>(T) {
      const auto* first = static_cast<const T*>(value.GetTensorRawData());
      tensor.values.emplace<std::vector<Index>>(first, first + info.GetElementCount());
    });
    return tensor;
  }

  Provider provider_;
  fs::path path_;
  onnx::Interface interface_;
  bool is_planar_;  // A rewritten model would not find weights that lie in other files.
  std::mutex loading_;
  std::optional<Ort::Session> session_;
};

}  // namespace

std::unique_ptr<Network> open_network(const fs::path& path, std::string_view provider, int threads,
                                      Convolutions convolutions) {
  return std::make_unique<OnnxNetwork>(path, provider, threads, convolutions);
}

}  // namespace gloam::ort
