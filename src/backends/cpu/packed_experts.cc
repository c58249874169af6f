#include "backends/cpu/packed_experts.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backends/cpu/kernels/repack.h"

namespace gloam::cpu {
namespace {

constexpr Index kExpertsPerThread = 2;  // Between two looks at the watcher.

void read_and_pack(const Expert& expert, const ExpertLayout& layout, std::vector<std::byte>& buffer,
                   std::byte* packed) {
  for (std::size_t which = 0; which < expert.size(); ++which) {
    const auto& [name, encoding, rows, data, scales] = expert.at(which);
    buffer.resize(std::max(std::ssize(buffer), data.size + scales.size));
    data.file->read_at(data.offset, buffer.data(), data.size);
    if (scales.size > 0) scales.file->read_at(scales.offset, buffer.data() + data.size, scales.size);
    const StripLayout& strips = layout.strips.at(which);
    for (Index first = 0; first < rows; first += kStripWidth, packed += strips.strip_bytes())
      repack_strip(strips, encoding, {buffer.data(), buffer.data() + data.size}, first, rows, packed);
  }
}

}  // namespace

ExpertLayout::ExpertLayout(const Expert& expert, std::optional<Precision> asked) {
  for (std::size_t which = 0; which < expert.size(); ++which) {
    const StoredMatrix& matrix = expert.at(which);
    const StripLayout& layout = strips.at(which) = streamed_layout(matrix.encoding, matrix.rows, asked);
    offsets.at(which + 1) = offsets.at(which) + ceil_div(matrix.rows, kStripWidth) * layout.strip_bytes();
    repacks_quickly = repacks_quickly && cpu::repacks_quickly(layout, matrix.encoding, matrix.rows);
  }
}

void pack_expert(const Expert& expert, const ExpertLayout& layout, const ExpertBytes& stored, std::byte* packed,
                 ThreadPool& pool) {
  for (std::size_t which = 0; which < expert.size(); ++which) {
    const StoredMatrix& matrix = expert.at(which);
    const StripLayout& strips = layout.strips.at(which);
    pool.run(ceil_div(matrix.rows, kStripWidth), [&](Index strip, int /*thread*/) {
      repack_strip(strips, matrix.encoding, stored.at(which), strip * kStripWidth, matrix.rows,
                   packed + layout.offsets.at(which) + strip * strips.strip_bytes());
    });
  }
}

void ResidentExperts::load(const WeightSource& source, ThreadPool& pool, Watcher& watcher) {
  std::vector<const Expert*> experts;
  Index bytes = 0;
  for (const Node& node : graph_.nodes()) {
    const auto* layer = std::get_if<op::Experts>(&node.operation);
    if (layer == nullptr) continue;
    for (const Expert& expert : *layer->experts)
      offsets_[experts.emplace_back(&expert)] = std::exchange(bytes, bytes + ExpertLayout(expert, asked_).bytes());
  }
  if (experts.empty()) return;
  const auto fill = [&](std::byte* memory) {
    std::vector<std::vector<std::byte>> buffers(pool.size());
    const Index count = std::ssize(experts);
    for (Index first = 0, end = 0; first < count; first = end) {
      watcher.poll();
      end = std::min(count, first + kExpertsPerThread * pool.size());
      pool.run(end - first, [&](Index task, int thread) {
        const Expert& expert = *experts[first + task];
        read_and_pack(expert, ExpertLayout(expert, asked_), buffers[thread], memory + offsets_.at(&expert));
      });
      watcher.progress("preparing the experts", static_cast<double>(end), static_cast<double>(count));
    }
  };
  // Precisions that leave the experts as they are stored share one file.
  const auto is_as_stored = [&](const Expert* expert) {
    return ExpertLayout(*expert, asked_).strips == ExpertLayout(*expert, std::nullopt).strips;
  };
  const bool converts = asked_ && !std::ranges::all_of(experts, is_as_stored);
  const std::string name = fmt::format("{}-experts-{}", graph_.name(), converts ? name_of(*asked_) : "stored");
  const std::string layout = fmt::format("version {}, {} experts, {} bytes", kPackingVersion, experts.size(), bytes);
  memory_ = load_packed(source, {name, layout, bytes, fill}, pool, watcher);
}

bool ResidentExperts::reclaim() { return std::exchange(memory_, Pages()).size() > 0; }

}  // namespace gloam::cpu
