#include "graph/feed.h"

namespace gloam {
namespace {

class HostBuffer : public Buffer {
 public:
  explicit HostBuffer(std::vector<float> values) : values_(std::move(values)) {}

  const float* on_host() const override { return values_.data(); }

 private:
  std::vector<float> values_;
};

}  // namespace

Tensor::Tensor(Matrix matrix)
    : buffer(std::make_shared<HostBuffer>(std::move(matrix.values))), rows(matrix.rows), channels(matrix.channels) {}

}  // namespace gloam
