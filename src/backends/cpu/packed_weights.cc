#include "backends/cpu/packed_weights.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/kernels/blocks.h"

namespace gloam::cpu {
namespace {

Index head_rows(const op::Linear& linear) { return linear.weight.rows / linear.heads; }
Index strip_count(const op::Linear& linear) { return linear.heads * ceil_div(head_rows(linear), kStripWidth); }

}  // namespace

PackedWeights::PackedWeights(const Plan& plan, const PackedWeights* lender) : lender_(lender) {
  for (const PlannedStep& step : plan.steps) {
    const auto* matmul = std::get_if<Matmul>(&step);
    if (matmul == nullptr) continue;
    for (const Branch& branch : matmul->branches) {
      for (const op::Linear* linear : {branch.linear, branch.gated}) {
        if (linear == nullptr) continue;
        const std::string key = describe({linear, matmul->layout});
        if ((lender != nullptr && lender->offsets_.contains(key)) || !offsets_.emplace(key, bytes_).second) continue;
        entries_.push_back({linear, matmul->layout});
        bytes_ += strip_count(*linear) * matmul->layout.strip_bytes();
      }
    }
  }
}

void PackedWeights::load(const WeightSource& source, const std::string& name, ThreadPool& pool, Watcher& watcher) {
  if (entries_.empty()) return;
  const auto fill = [&](std::byte* memory) { pack("preparing " + name, memory, pool, watcher); };
  memory_ = load_packed(source, {name, describe(), bytes_, fill}, pool, watcher);
}

const std::byte* PackedWeights::strips_of(const op::Linear& linear, const StripLayout& layout) const {
  const auto found = offsets_.find(describe({&linear, layout}));
  return found != offsets_.end() ? memory_.data() + found->second : lender_->strips_of(linear, layout);
}

std::string PackedWeights::describe(const Entry& entry) {
  const auto& [linear, layout] = entry;
  return fmt::format("{} {}x{} {} {} {} {}\n", linear->weight.name, linear->weight.rows, layout.inputs, linear->heads,
                     name_of(layout.precision), layout.grouping.group, layout.group_bytes());
}

std::string PackedWeights::describe() const {
  std::string text = fmt::format("version {}\n", kPackingVersion);
  for (const Entry& entry : entries_) text += describe(entry);
  return text;
}

void PackedWeights::pack(const std::string& stage, std::byte* memory, ThreadPool& pool, Watcher& watcher) const {
  std::vector<std::vector<float>> buffers(pool.size());
  for (const Entry& entry : entries_) {
    const Weight& weight = entry.linear->weight;
    const Index offset = offsets_.at(describe(entry));
    watcher.poll();
    watcher.progress(stage, static_cast<double>(offset), static_cast<double>(bytes_));
    const Index rows = head_rows(*entry.linear);
    const Index strips = ceil_div(rows, kStripWidth);
    pool.run(strip_count(*entry.linear), [&](Index strip, int thread) {
      const Index first = strip / strips * rows + strip % strips * kStripWidth;
      const Index count = std::min(kStripWidth, rows - strip % strips * kStripWidth);
      std::byte* target = memory + offset + strip * entry.layout.strip_bytes();
      if (entry.layout.blocks != nullptr && weight.blocks != nullptr) {
        buffers[thread].resize(entry.layout.strip_bytes() / 4);
        auto* blocks = reinterpret_cast<std::byte*>(buffers[thread].data());
        weight.read_blocks(first, count, blocks);
        return pack_blocks(entry.layout, blocks, count, target);
      }
      if (weight.grouping && entry.layout.quantized())
        return pack_strip(entry.layout, weight.read_codes(first, count), target);
      buffers[thread].resize(count * weight.columns);
      weight.read(first, buffers[thread]);
      pack_strip(entry.layout, buffers[thread], target);
    });
  }
  watcher.progress(stage, static_cast<double>(bytes_), static_cast<double>(bytes_));
}

}  // namespace gloam::cpu
