#include "backends/cpu/packed_weights.h"

#include <fcntl.h>

#include <algorithm>
#include <optional>

#include "base/checksum.h"
#include "base/error.h"
#include "base/system.h"

namespace gloam::cpu {
namespace {

// Raise it whenever the same weights and layout would be packed into other bytes.
constexpr int kPackingVersion = 2;

constexpr Index kWriteChunkBytes = Index{32} << 20;

Index head_rows(const op::Linear& linear) { return linear.weight.rows / linear.heads; }
Index strip_count(const op::Linear& linear) { return linear.heads * ceil_div(head_rows(linear), kStripWidth); }

}  // namespace

PackedWeights::PackedWeights(const Plan& plan, const PackedWeights* lender) : lender_(lender) {
  for (const PlannedStep& step : plan.steps) {
    const auto* product = std::get_if<Product>(&step);
    if (product == nullptr) continue;
    for (const Branch& branch : product->branches) {
      for (const op::Linear* linear : {branch.linear, branch.gated}) {
        if (linear == nullptr) continue;
        const std::string key = describe({linear, product->layout});
        if ((lender != nullptr && lender->offsets_.contains(key)) || !offsets_.emplace(key, bytes_).second) continue;
        entries_.push_back({linear, product->layout});
        bytes_ += strip_count(*linear) * product->layout.strip_bytes();
      }
    }
  }
}

void PackedWeights::load(const PackedCache& cache, const std::string& name, ThreadPool& pool, Watcher& watcher) {
  if (entries_.empty()) return;
  if (cache.folder.empty()) return pack(name, pool, watcher);
  const fs::path path = cache.folder / fmt::format("{:016x}-{}.packed", std::hash<std::string>()(cache.source), name);
  // The file is the strips and then this text, which says exactly what they are.
  const std::string trailer = fmt::format("{}\n{}\n{}", cache.source, cache.stamp, describe());
  if (try_to_map(path, trailer, pool, watcher)) return;

  const auto warn = [&](const Error& error) {
    watcher.warn(
        fmt::format("the next start will be as slow as this one: {}. GLOAM_CACHE moves that folder", error.what()));
  };
  std::optional<File> lock;
  try {
    make_folders(cache.folder);
    lock.emplace(path.string() + ".lock", O_RDWR | O_CREAT).lock(watcher);
  } catch (const Error& error) {
    warn(error);
    return pack(name, pool, watcher);
  }
  if (try_to_map(path, trailer, pool, watcher)) return;  // Whoever held the lock has made it.
  pack(name, pool, watcher);
  try {
    forget_checksum(path);
    save(path, trailer, watcher);
    record_checksum(path, pool, watcher);
  } catch (const Error& error) {
    warn(error);
  }
}

const std::byte* PackedWeights::strips_of(const op::Linear& linear, const StripLayout& layout) const {
  const auto found = offsets_.find(describe({&linear, layout}));
  return found != offsets_.end() ? memory_.data() + found->second : lender_->strips_of(linear, layout);
}

std::string PackedWeights::describe(const Entry& entry) {
  const auto& [linear, layout] = entry;
  return fmt::format("{} {}x{} {} {} {} {}\n", linear->weight.name, linear->weight.rows, layout.inputs, linear->heads,
                     name_of(layout.precision), layout.grouping.group, layout.scale_bytes());
}

std::string PackedWeights::describe() const {
  std::string text = fmt::format("version {}\n", kPackingVersion);
  for (const Entry& entry : entries_) text += describe(entry);
  return text;
}

bool PackedWeights::try_to_map(const fs::path& path, const std::string& trailer, ThreadPool& pool, Watcher& watcher) {
  try {
    const File file(path, O_RDONLY);
    std::string found(trailer.size(), '\0');
    file.read_at(bytes_, found.data(), std::ssize(found));
    if (found != trailer || !is_intact(path, pool, watcher)) return false;
    memory_ = Pages(file);
    return true;
  } catch (const Error&) {
    return false;  // Absent, cut short or unreadable: all mean packing again.
  }
}

void PackedWeights::pack(const std::string& name, ThreadPool& pool, Watcher& watcher) {
  memory_ = Pages(bytes_);
  const std::string stage = "preparing " + name;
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
      std::byte* target = memory_.data() + offset + strip * entry.layout.strip_bytes();
      if (weight.grouping && entry.layout.quantized())
        return pack_strip(entry.layout, weight.read_codes(first, count), target);
      buffers[thread].resize(count * weight.columns);
      weight.read(first, buffers[thread]);
      pack_strip(entry.layout, buffers[thread], target);
    });
  }
  watcher.progress(stage, static_cast<double>(bytes_), static_cast<double>(bytes_));
}

void PackedWeights::save(const fs::path& path, const std::string& trailer, Watcher& watcher) const {
  // A cache must not be what fills the disk.
  if (const auto space = static_cast<Index>(fs::space(path.parent_path()).available); space < 2 * bytes_) {
    fail("{} has only {} free", path.parent_path().string(), format_bytes(space));
  }
  AtomicFile file(path, path.string() + ".partial");
  for (Index offset = 0; offset < bytes_; offset += kWriteChunkBytes) {
    watcher.poll();
    file.write(std::string_view(memory_.data<char>(), bytes_).substr(offset, kWriteChunkBytes));
  }
  file.write(trailer);
  file.commit();
}

}  // namespace gloam::cpu
