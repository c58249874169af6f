// A tensor in a file, whatever its container.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/element.h"
#include "weights/stored_file.h"

namespace gloam {

using Shape = std::vector<Index>;

// What any container may claim. GLM-5.2 has 118,000 tensors as FP8.
inline constexpr std::size_t kMaxTensors = 250'000;
inline constexpr std::size_t kMaxTensorNameBytes = 1000;
inline constexpr std::size_t kMaxRank = 8;
inline constexpr Index kMaxElements = Index{1} << 40;  // Of one tensor. Those of all can be summed without overflow.
inline constexpr Index kMaxOffset = Index{1} << 48;
inline constexpr Index kMaxExperts = 4096;

// Where a tensor lies. It is read on demand and never mapped, so that a pass over a checkpoint takes no memory and a
// file that shrinks gives an error instead of a signal.
struct StoredTensor {
  std::string name;
  std::string type_name;  // As the file spells it.
  Element element = Element::kOther;
  Shape shape;
  Index count = 0;  // Of elements.
  std::shared_ptr<const StoredFile> file;
  Index offset = 0;
  // Set for a tensor whose bytes do not simply lie at `offset`. Its offsets count from the tensor's start.
  std::function<void(Index offset, void* out, Index bytes)> read_bytes;

  bool is_float() const { return element == Element::kF32 || element == Element::kF16 || element == Element::kBf16; }

  // Reads elements from `first` on, widened to float.
  void read(Index first, std::span<float> out) const;
};

[[noreturn]] void fail_damaged(const StoredFile& file, std::string_view cause);
[[noreturn]] void fail_with_too_many_tensors(const fs::path& path);

// Throws for what a clone without Git LFS leaves in place of a large file.
void expect_no_lfs_pointer(const StoredFile& file);

}  // namespace gloam
