// The optional module, as the back end sees it. Only the module is built with nvcc and links the CUDA libraries.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "backends/cuda/module/kernels.h"

namespace gloam::cuda {

enum class Memory : std::uint8_t {
  kDevice,
  kPinned,  // The host's. Kernels can write it too, and copies from it need no wait.
};

// Work that was captured as a CUDA graph.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay() = 0;
};

// One stream of one GPU. Work is done in order, some time before wait() returns. Failures are std::runtime_errors.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  virtual Index free_memory() const = 0;
  // The longest row that a FewRowsProduct takes.
  virtual Index longest_staged_row() const = 0;

  // Null if there is too little.
  virtual std::byte* allocate(Index bytes, Memory memory) = 0;
  // Waits for the work that may use it.
  virtual void release(std::byte* data, Memory memory) noexcept = 0;

  virtual void copy(void* to, const void* from, Index bytes) = 0;
  virtual void launch(const Kernel& kernel) = 0;
  virtual void wait() = 0;

  // `work` may only launch kernels. They are not run.
  virtual std::unique_ptr<Recording> record(const std::function<void()>& work) = 0;
};

struct Module {
  const char* version;
  // Why no GPU can be used, or nothing if one can.
  std::string (*obstacle)();
  std::unique_ptr<Device> (*open)();
};

}  // namespace gloam::cuda

extern "C" [[gnu::visibility("default")]] const gloam::cuda::Module* gloam_cuda_module();
