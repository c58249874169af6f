#include "backends/cuda/matrices.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace gloam::cuda {
namespace {

constexpr Index kRowAlignment = 32;  // A sector of the device's memory, and the most columns of one load.
constexpr Index kTransferBytes = Index{32} << 20;
constexpr Index kTaskRows = 32;

WeightMatrix shape_of(const Product& product) {
  const auto& [form, grouping] = product.packing;
  const Index columns = product.branches[0].linear->weight.columns;
  const Index depth = round_up(columns, std::max(grouping.group, kRowAlignment));
  WeightMatrix matrix{.form = form, .has_offsets = grouping.has_offsets};
  for (const op::Linear* part : parts_of(product)) matrix.rows += static_cast<int>(part->weight.rows);
  matrix.columns = static_cast<int>(columns);
  matrix.depth = static_cast<int>(depth);
  matrix.row_bytes = matrix.scales_at = (matrix.depth << static_cast<int>(form)) / 2;
  if (!product.packing.quantized()) return matrix;
  matrix.group_bits = std::countr_zero(static_cast<unsigned>(grouping.group));
  const Index floats = depth / grouping.group * (grouping.has_offsets ? 2 : 1);
  matrix.row_bytes = static_cast<int>(round_up(matrix.scales_at + 4 * floats, kRowAlignment));
  return matrix;
}

std::string key_of(const Product& product) {
  std::string key = std::to_string(static_cast<int>(product.packing.form));
  for (const op::Linear* part : parts_of(product))
    key += fmt::format(" {} {}x{}", part->weight.name, part->weight.rows, part->weight.columns);
  return key;
}

void pack_codes(const QuantizedRows& rows, Index row, Grouping grouping, const WeightMatrix& matrix, std::byte* out) {
  const Index count = rows.groups * grouping.group;
  const std::uint8_t* codes = &rows.codes[row * count];
  if (matrix.form == Form::kInt8) {
    for (Index i = 0; i < count; ++i) out[i] = static_cast<std::byte>(codes[i] - grouping.middle() + 128);
  } else {
    for (Index i = 0; i < count / 2; ++i)
      out[i] = static_cast<std::byte>(codes[i + i / 4 * 4] | codes[i + i / 4 * 4 + 4] << 4);
  }
  auto* scales = reinterpret_cast<float*>(out + matrix.scales_at);
  for (Index group = 0, index = row * rows.groups; group < rows.groups; ++group, ++index) {
    scales[group] = rows.scales[index];
    if (!matrix.has_offsets) continue;
    const int below_middle = grouping.has_zeros ? grouping.middle() - rows.zeros[index] : 0;
    scales[matrix.depth / grouping.group + group] =
        (rows.offsets.empty() ? 0 : rows.offsets[index]) + scales[group] * static_cast<float>(below_middle);
  }
}

void pack_rows(const Weight& weight, Index first, Index count, const Packing& packing, const WeightMatrix& matrix,
               std::byte* out) {
  std::memset(out, 0, count * matrix.row_bytes);
  if (packing.quantized()) {
    const QuantizedRows rows = weight.grouping
                                   ? weight.read_codes(first, count)
                                   : quantize(weight.read_rows(first, count), weight.columns, packing.grouping);
    for (Index row = 0; row < count; ++row)
      pack_codes(rows, row, packing.grouping, matrix, out + row * matrix.row_bytes);
    return;
  }
  const Matrix rows(weight.read_rows(first, count), weight.columns);
  for (Index row = 0; row < count; ++row, out += matrix.row_bytes) {
    if (packing.form == Form::kF32) std::copy_n(rows.row(row), rows.channels, reinterpret_cast<float*>(out));
    if (packing.form == Form::kBf16)
      std::transform(rows.row(row), rows.row(row + 1), reinterpret_cast<Bf16*>(out), to_bf16);
  }
}

}  // namespace

std::vector<const op::Linear*> parts_of(const Product& product) {
  std::vector<const op::Linear*> parts;
  for (const Branch& branch : product.branches) {
    parts.push_back(branch.linear);
    if (branch.gated != nullptr) parts.push_back(branch.gated);
  }
  return parts;
}

Matrices::Matrices(const Plan& plan, Device& device, const Matrices* lender)
    : device_(device), lender_(lender), memory_(device) {
  for (const PlannedStep& step : plan.steps) {
    const auto* product = std::get_if<Product>(&step);
    if (product == nullptr || (lender != nullptr && lender->entries_.contains(key_of(*product)))) continue;
    if (!entries_.try_emplace(key_of(*product), product, bytes_).second) continue;
    const WeightMatrix matrix = shape_of(*product);
    bytes_ += round_up(Index{matrix.rows} * matrix.row_bytes, kAlignment);
  }
}

void Matrices::load(const std::string& name, ThreadPool& pool, Watcher& watcher) {
  memory_.reserve(bytes_);
  Buffer transfer(device_, std::min(bytes_, kTransferBytes), Memory::kPinned);
  const std::string stage = "preparing " + name;
  Index done = 0;
  for (const auto& [key, entry] : entries_) {
    const WeightMatrix matrix = shape_of(*entry.product);
    const Index most_rows = ceil_div(kTransferBytes / 2, matrix.row_bytes);
    std::byte* target = memory_.data() + entry.offset;
    for (const op::Linear* part : parts_of(*entry.product)) {
      for (Index first = 0; first < part->weight.rows; first += most_rows) {
        watcher.poll();
        watcher.progress(stage, static_cast<double>(done), static_cast<double>(bytes_));
        const Index rows = std::min(most_rows, part->weight.rows - first);
        transfer.reserve(rows * matrix.row_bytes);
        pool.run(ceil_div(rows, kTaskRows), [&](Index task, int /*thread*/) {
          const Index row = task * kTaskRows;
          pack_rows(part->weight, first + row, std::min(kTaskRows, rows - row), entry.product->packing, matrix,
                    transfer.data() + row * matrix.row_bytes);
        });
        device_.copy(target, transfer.data(), rows * matrix.row_bytes);
        device_.wait();
        target += rows * matrix.row_bytes;
        done += rows * matrix.row_bytes;
      }
    }
  }
  watcher.progress(stage, 1, 1);
}

WeightMatrix Matrices::of(const Product& product) const {
  const auto found = entries_.find(key_of(product));
  if (found == entries_.end()) return lender_->of(product);
  WeightMatrix matrix = shape_of(product);
  matrix.data = memory_.data() + found->second.offset;
  return matrix;
}

}  // namespace gloam::cuda
