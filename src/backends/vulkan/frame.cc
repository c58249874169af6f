#include "backends/vulkan/frame.h"

namespace gloam::vulkan {
namespace {

constexpr Index kElementBytes = 4;  // Of floats and of ids.

}  // namespace

void DeviceBuffer::refer_to(Region region) {
  region_ = std::move(region);
  fetched_ = nullptr;
}

float* DeviceBuffer::fetch() const {
  if (fetched_ == nullptr) fetched_ = stream_->download(region_, landing_).data();
  return fetched_;
}

void DeviceBuffer::place(Stream& stream, const Feed& feed, const Region& target) {
  if (target.bytes == 0) return;
  const auto* own = dynamic_cast<const DeviceBuffer*>(feed.buffer);
  if (own == nullptr || own->stream_ != &stream) return stream.upload(feed.on_host().data(), target);
  stream.copy(own->region_.part(feed.first_row * feed.channels * kElementBytes, target.bytes), target);
}

Frame::Frame(const Graph& graph, const Slots& slots, Stream& stream, Tiling tiling)
    : BatchLayout(graph), slots_(slots), stream_(stream), tiling_(tiling), memory_(slots.first_value.size()) {}

void Frame::begin(std::span<const Sequence> batch, Watcher& watcher) {
  lay_out(batch);
  watcher_ = &watcher;
  for (Index slot = 0; slot < std::ssize(memory_); ++slot) {
    const int value = slots_.first_value[slot];
    const Index bytes = rows(value) * channels(value) * kElementBytes;
    if (bytes > memory_[slot].bytes) stream_.finish();  // Waiting commands would keep the smaller one alive.
    stream_.gpu().reserve(memory_[slot], bytes);
  }
  upload_layout();
  for (Index input = 0; input < std::ssize(graph().inputs()); ++input) {
    const int value = graph().inputs()[input];
    for (Index sequence = 0; sequence < sequences(); ++sequence) {
      DeviceBuffer::place(stream_, batch[sequence].inputs.at(input),
                          of(value, first_row(value, sequence), rows(value, sequence)));
    }
  }
}

void Frame::upload_layout() {
  starts_.assign(1, sequences());
  for (int index = 0; index < std::ssize(graph().spaces()); ++index) {
    std::ranges::copy(starts_in(index), std::back_inserter(starts_));
    for (Index sequence = 0; sequence < sequences(); ++sequence) starts_.emplace_back(first_position(index, sequence));
  }
  layout_ = stream_.gpu().reserve(layout_memory_, std::ssize(starts_) * kElementBytes);
  stream_.upload(starts_.data(), layout_);
}

Region Frame::of(int value, Index first_row, Index count) const {
  const Index row_bytes = channels(value) * kElementBytes;
  return memory_[slots_.of_value[value]].part(first_row * row_bytes, count * row_bytes);
}

}  // namespace gloam::vulkan
