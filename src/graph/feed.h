// The rows that go into a graph. They may lie in a back end's own memory, so that what one graph gives can reach the
// next without visiting the host.
#pragma once

#include <memory>
#include <span>

#include "base/types.h"

namespace gloam {

// Floats that a back end owns. It recognises its own buffers, and reads any other through the host.
class Buffer {
 public:
  virtual ~Buffer() = default;

  // Valid for as long as the buffer is.
  virtual const float* on_host() const = 0;
};

// Rows that last for as long as any copy of this does.
struct Tensor {
  std::shared_ptr<const Buffer> buffer;
  Index rows = 0;
  Index channels = 1;

  Tensor() = default;
  Tensor(Matrix matrix);  // In the host's memory.
};

// A view of one sequence's rows for one input: floats or token ids, as the input is typed.
struct Feed {
  const void* host = nullptr;
  const Buffer* buffer = nullptr;  // In place of `host`.
  Index first_row = 0;
  Index rows = 0;
  Index channels = 1;

  Feed() = default;
  Feed(const float* values, Index rows, Index channels) : host(values), rows(rows), channels(channels) {}
  explicit Feed(const Matrix& matrix) : Feed(matrix.values.data(), matrix.rows, matrix.channels) {}
  explicit Feed(const Tensor& tensor) : buffer(tensor.buffer.get()), rows(tensor.rows), channels(tensor.channels) {}
  explicit Feed(std::span<const TokenId> ids) : host(ids.data()), rows(std::ssize(ids)) {}

  Feed slice(Index first, Index count) const {
    Feed part = *this;
    part.first_row += first;
    part.rows = count;
    return part;
  }

  template <class T = float>
  std::span<const T> on_host() const {
    const void* start = buffer != nullptr ? buffer->on_host() : host;
    return {static_cast<const T*>(start) + first_row * channels, static_cast<std::size_t>(rows * channels)};
  }
};

}  // namespace gloam
