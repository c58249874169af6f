#include "weights/stored_tensor.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace gloam {

void StoredTensor::read(Index first, std::span<float> out) const {
  const auto read_at = [&](Index at, void* target, Index bytes) {
    read_bytes ? read_bytes(at, target, bytes) : file->read_at(offset + at, target, bytes);
  };
  if (element == Element::kF32) return read_at(first * 4, out.data(), std::ssize(out) * 4);
  std::array<std::uint16_t, 16384> halves;
  for (Index done = 0; done < std::ssize(out); done += std::ssize(halves)) {
    const Index chunk = std::min(std::ssize(halves), std::ssize(out) - done);
    read_at((first + done) * 2, halves.data(), chunk * 2);
    if (element == Element::kBf16) {
      for (Index i = 0; i < chunk; ++i) out[done + i] = from_bf16(halves[i]);
    } else {
      for (Index i = 0; i < chunk; ++i) out[done + i] = from_f16(halves[i]);
    }
  }
}

void expect_no_lfs_pointer(const StoredFile& file) {
  constexpr std::string_view kPointer = "version ";
  std::string start(std::min(std::ssize(kPointer), file.size()), '\0');
  file.read_at(0, start.data(), std::ssize(start));
  if (start == kPointer)
    fail("{} is a Git LFS pointer, not the weights. Run `git lfs pull` in that repository", file.path().string());
}

void fail_damaged(const StoredFile& file, std::string_view cause) {
  fail("{} is damaged: {}. Delete it and download it again", file.path().string(), cause);
}

void fail_with_too_many_tensors(const fs::path& path) {
  fail("{} has more than {} tensors, which is the limit", path.string(), kMaxTensors);
}

}  // namespace gloam
