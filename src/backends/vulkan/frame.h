// The state of one run: its layout, and the device's memory for each value.
#pragma once

#include <functional>

#include "backends/vulkan/matmul.h"
#include "graph/batch_layout.h"
#include "graph/slots.h"

namespace gloam::vulkan {

// Floats on the device, which visit the host only if they are asked for there.
class DeviceBuffer : public Buffer {
 public:
  explicit DeviceBuffer(Stream& stream) : stream_(&stream) {}

  void refer_to(Region region);
  float* fetch() const;
  const float* on_host() const override { return fetch(); }

  // Puts a feed's rows into `target`, by the shortest way.
  static void place(Stream& stream, const Feed& feed, const Region& target);

 private:
  Stream* stream_;
  Region region_;
  mutable Region landing_;
  mutable float* fetched_ = nullptr;
};

// Memory only ever grows to the largest batch so far, so a steady run of tokens allocates nothing.
class Frame : public BatchLayout {
 public:
  Frame(const Graph& graph, const Slots& slots, Stream& stream, Tiling tiling);

  // Lays out a batch, and brings its inputs to the device.
  void begin(std::span<const Sequence> batch, Watcher& watcher);

  Stream& stream() const { return stream_; }
  Tiling tiling() const { return tiling_; }
  Watcher& watcher() const { return *watcher_; }

  Index sequences() const { return std::ssize(batch()); }
  int space(int value) const { return graph().values()[value].space; }
  // As shaders/layout.glsl reads it.
  const Region& layout() const { return layout_; }

  // Empty for the value -1.
  Region of(int value) const { return value < 0 ? Region() : of(value, 0, rows(value)); }
  Region of(int value, Index first_row, Index count) const;

  // Memory for the length of one step, in a few separate areas.
  Region scratch(int area, Index bytes) { return stream_.gpu().reserve(scratch_.at(area), bytes); }
  // Where a value will be on the host, once the stream has finished.
  const float* request(int area, int value) { return stream_.request(of(value), landings_.at(area)).data(); }
  // Has the host make each row of a value, as fill(row, out).
  template <class Fill>
  void make_on_host(int value, const Fill& fill) {
    made_.resize(rows(value) * channels(value));
    for (Index row = 0; row < rows(value); ++row)
      fill(row, std::span(made_).subspan(row * channels(value), channels(value)));
    stream_.upload(made_.data(), of(value));
  }

 private:
  void upload_layout();

  const Slots& slots_;
  Stream& stream_;
  Tiling tiling_;
  Watcher* watcher_ = nullptr;
  std::vector<Region> memory_;  // Of each slot.
  std::vector<Word> starts_;
  Region layout_memory_;
  Region layout_;
  std::array<Region, 3> scratch_;
  std::array<Region, 3> landings_;
  std::vector<float> made_;
};

using Step = std::function<void(Frame&)>;

}  // namespace gloam::vulkan
