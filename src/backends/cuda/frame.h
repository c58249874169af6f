// The state of one run: its layout, and the device's memory for each value.
#pragma once

#include <functional>
#include <utility>

#include "backends/cuda/buffer.h"
#include "backends/cuda/key_cache.h"
#include "graph/batch_layout.h"

namespace gloam::cuda {

// Two runs with the same counts of rows have every value at the same address, unless the memory has moved in between.
class Frame : public BatchLayout {
 public:
  Frame(const Graph& graph, const Plan& plan, Device& device);

  // Lays out a batch, and sends its spans, inputs and embeddings in one copy.
  void begin(std::span<const Sequence> batch, Watcher& watcher);
  // Waits for the run, and only then lets the caches keep its rows.
  void end();

  Device& device() const { return device_; }
  Watcher& watcher() const { return *watcher_; }
  void launch(const Kernel& kernel) const { device_.launch(kernel); }

  // Absent if `value` is negative.
  Tensor tensor(int value) const;
  const Span& span(int value, Index sequence) const { return spans_of(plan_.values[value].space)[sequence]; }
  KeyStore* cache(Index sequence) const { return static_cast<KeyStore*>(batch()[sequence].cache); }

  // All the rows of an F32 value, in `target`.
  std::span<float> download(int value, Buffer& target) const;

  // Memory for the length of one step.
  std::byte* scratch(Index bytes);
  // Whether any memory has moved since this was last asked.
  bool take_moved() { return std::exchange(moved_, false); }

 private:
  Span* spans_of(int space) const { return sent_.data<Span>() + space * std::ssize(batch()); }
  Index bytes_of(int value) const;
  void grow(Buffer& buffer, Index bytes);
  void write_spans();
  void write_inputs();

  const Plan& plan_;
  Device& device_;
  Watcher* watcher_ = nullptr;
  std::vector<Index> offsets_;  // Of each value that is sent.
  std::vector<Index> slot_offsets_;
  Buffer sent_;  // The host's copy of the start of `values_`.
  Buffer values_;
  Buffer scratch_;
  bool moved_ = false;
};

using Step = std::function<void(Frame&)>;

}  // namespace gloam::cuda
