// The commands for one device, in order. They are submitted only when the host needs a result, or when they are as
// much as a desktop's watchdog allows. So a token takes one submission, however many graphs it goes through.
#pragma once

#include <exception>
#include <span>

#include "backends/backend.h"
#include "backends/vulkan/pipelines.h"

namespace gloam::vulkan {

// The two halves of a region's address, for push constants.
inline Word low_half(const Region& region) { return region.address(); }
inline Word high_half(const Region& region) { return region.address() >> 32; }

struct Launch {
  Kernel kernel;
  std::array<Region, kInputBindings> inputs;  // Those that the kernel does not read may be empty.
  Region output;
  std::array<Word, kPushConstantBytes / 4 - 1> constants;  // Those after `first_group`.
  Index groups = 0;
  Index multiplications = 0;   // In all. Without them, the launch counts as short.
  Index bytes_by_address = 0;  // That it reads.
};

class Stream {
 public:
  Stream(const std::shared_ptr<Gpu>& gpu, const fs::path& cache_folder);

  Gpu& gpu() const { return *gpu_; }
  GpuWork work() const;

  // Barriers are put between these wherever their regions overlap.
  void dispatch(const Launch& launch);
  void copy(const Region& from, const Region& to);
  void upload(const void* from, const Region& to);
  // For what is reached by address, which the stream cannot see.
  void barrier();

  // A copy that a shader can read. It lasts until the next upload(), download() or finish().
  Region stage(const void* from, Index bytes);
  Region constant(std::span<const float> values);

  // The floats are in `landing`, which grows as needed, after finish().
  std::span<float> request(const Region& from, Region& landing);
  std::span<float> download(const Region& from, Region& landing);
  // Submits what is waiting, and waits for it.
  void finish();
  // Before freeing what commands may reach by address.
  void finish_quietly() noexcept;

 private:
  VkCommandBuffer commands();
  void order(std::span<const Region> reads, const Region& written);
  void record_barrier(VkPipelineStageFlags stages, VkAccessFlags accesses);
  void bind(const Launch& launch);
  void submit();

  std::shared_ptr<Gpu> gpu_;
  Pipelines pipelines_;
  Region nothing_;               // It fills the bindings that a kernel leaves unused.
  std::vector<Region> staging_;  // The last is being filled.
  Index staged_in_last_ = 0;
  Index staged_ = 0;
  std::vector<Region> reads_;  // Since the last barrier.
  std::vector<Region> writes_;
  std::vector<Region> in_use_;  // From before it.
  Owned<VkCommandPool, &Loader::vkDestroyCommandPool> pool_;
  VkCommandBuffer commands_ = nullptr;
  VkQueue queue_ = nullptr;
  bool is_recording_ = false;
  Index waiting_multiplications_ = 0;
  std::exception_ptr failure_;  // Once commands have been lost, no cache can be trusted.
  GpuWork work_;
};

}  // namespace gloam::vulkan
