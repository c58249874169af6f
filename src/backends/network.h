// A network that was published only as a file, such as an ONNX model. It takes and gives tensors by name.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/types.h"
#include "base/watcher.h"

namespace gloam {

// Of any rank. Its elements are converted to and from the type that a port has.
struct HostTensor {
  std::vector<Index> shape;
  std::variant<std::vector<float>, std::vector<Index>> values;
};

using NamedTensors = std::map<std::string, HostTensor>;

// Convolutions along a line can be run as ones over a plane. That is faster on one thread, though not on several, and
// rounds differently.
enum class Convolutions : std::uint8_t { kAsWritten, kPlanar };

class Network {
 public:
  virtual ~Network() = default;

  // In the file's order.
  virtual std::vector<std::string> input_names() const = 0;
  virtual std::vector<std::string> output_names() const = 0;

  // Gives every output. Throws, naming it, for an input that is missing or does not fit.
  virtual NamedTensors run(const NamedTensors& inputs, Watcher& watcher) = 0;
};

}  // namespace gloam
