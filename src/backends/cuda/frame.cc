#include "backends/cuda/frame.h"

#include <cstring>

#include "base/error.h"

namespace gloam::cuda {

Frame::Frame(const Graph& graph, const Plan& plan, Device& device)
    : BatchLayout(graph),
      plan_(plan),
      device_(device),
      offsets_(plan.values.size()),
      slot_offsets_(plan.slots.first_value.size()),
      sent_(device, 0, Memory::kPinned),
      values_(device),
      scratch_(device) {}

void Frame::begin(std::span<const Sequence> batch, Watcher& watcher) {
  device_.wait();  // A run that was cancelled may still be reading what it was sent.
  lay_out(batch);
  watcher_ = &watcher;
  Index end = 0;
  const auto take = [&](Index bytes) { return std::exchange(end, end + round_up(bytes, kAlignment)); };
  take(std::ssize(starts()) * std::ssize(batch) * Index{sizeof(Span)});
  for (const int value : graph().inputs()) offsets_[value] = take(bytes_of(value));
  for (const Node* lookup : plan_.lookups) offsets_[lookup->output] = take(bytes_of(lookup->output));
  const Index sent_bytes = end;
  for (std::size_t slot = 0; slot < slot_offsets_.size(); ++slot)
    slot_offsets_[slot] = take(bytes_of(plan_.slots.first_value[slot]));
  sent_.reserve(sent_bytes);
  grow(values_, end);
  write_spans();
  write_inputs();
  device_.copy(values_.data(), sent_.data(), sent_bytes);
}

void Frame::write_spans() {
  for (int space = 0; space < std::ssize(starts()); ++space) {
    for (Index sequence = 0; sequence < std::ssize(batch()); ++sequence) {
      const Index first = starts()[space][sequence];
      const Index count = starts()[space][sequence + 1] - first;
      KeyStore* keys = cache(sequence);
      if (keys == nullptr && plan_.kept_bytes[space] > 0) fail("this graph needs a cache for each sequence");
      spans_of(space)[sequence] =
          keys != nullptr ? keys->open(space, first, count) : Span{static_cast<int>(first), static_cast<int>(count)};
    }
  }
}

void Frame::write_inputs() {
  for (Index input = 0; input < std::ssize(graph().inputs()); ++input) {
    const int value = graph().inputs()[input];
    std::byte* target = sent_.data() + offsets_[value];
    for (const Sequence& sequence : batch()) {
      const Feed& feed = sequence.inputs.at(input);
      target =
          std::copy_n(static_cast<const std::byte*>(feed.data), feed.rows * plan_.values[value].row_bytes(), target);
    }
  }
  for (const Node* lookup : plan_.lookups) {
    const Weight& table = std::get<op::Embed>(lookup->operation).table;
    const auto* ids = reinterpret_cast<const TokenId*>(sent_.data() + offsets_[lookup->inputs[0]]);
    auto* row = reinterpret_cast<float*>(sent_.data() + offsets_[lookup->output]);
    for (const TokenId id : std::span(ids, rows(lookup->output))) {
      table.read(id, {row, row + table.columns});
      row += table.columns;
    }
  }
}

void Frame::end() {
  device_.wait();
  for (Index sequence = 0; sequence < std::ssize(batch()); ++sequence) {
    for (int space = 0; space < std::ssize(starts()) && cache(sequence) != nullptr; ++space)
      cache(sequence)->advance(space, spans_of(space)[sequence].count);
  }
}

Index Frame::bytes_of(int value) const {
  return starts()[plan_.values[value].space].back() * plan_.values[value].row_bytes();
}

Tensor Frame::tensor(int value) const {
  if (value < 0) return {};
  const Storage& storage = plan_.values[value];
  const int slot = plan_.slots.of_value[value];
  return {.data = values_.data() + (slot >= 0 ? slot_offsets_[slot] : offsets_[value]),
          .spans = values_.data<Span>() + storage.space * std::ssize(batch()),
          .kept_at = storage.kept_at,
          .sequences = static_cast<int>(batch().size()),
          .rows = static_cast<int>(starts()[storage.space].back()),
          .channels = static_cast<int>(storage.channels),
          .is_bf16 = storage.is_bf16,
          .is_vector = graph().spaces()[storage.space].kind == RowSpace::Kind::kSingle};
}

std::span<float> Frame::download(int value, Buffer& target) const {
  target.reserve(bytes_of(value));
  device_.copy(target.data(), tensor(value).data, bytes_of(value));
  device_.wait();
  return {target.data<float>(), static_cast<std::size_t>(bytes_of(value) / 4)};
}

void Frame::grow(Buffer& buffer, Index bytes) {
  moved_ |= bytes > buffer.size();  // First, since the old memory is gone even if there is no new.
  buffer.reserve(bytes);
}

std::byte* Frame::scratch(Index bytes) {
  grow(scratch_, bytes);
  return scratch_.data();
}

}  // namespace gloam::cuda
