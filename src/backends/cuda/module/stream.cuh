// Starting kernels.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "backends/cuda/module/kernels.h"

namespace gloam::cuda {

inline int knob(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }  // KNOB

inline constexpr const char* kFullGpu = "the GPU is out of memory; nvidia-smi shows what holds it. Or use --device cpu";

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or cuBLAS would report it again.
  if (status == cudaErrorMemoryAllocation) throw std::runtime_error(kFullGpu);
  throw std::runtime_error(std::string("the GPU failed: ") + cudaGetErrorString(status));
}

inline void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw std::runtime_error(kFullGpu);
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(std::string("cuBLAS failed: ") + cublasGetStatusString(status));
}

struct Stream {
  static constexpr Index kWorkspaceBytes = Index{32} << 20;  // What cuBLAS recommends for Hopper.
  static constexpr int kCounters = 1024;

  cudaStream_t handle = nullptr;
  cublasHandle_t blas = nullptr;
  int multiprocessors = 0;
  int shared_bytes = 0;  // The most that a block can have.
  bool overlaps_kernels = false;
  std::byte* workspace = nullptr;  // For the length of one Kernel.
  int* counters = nullptr;         // Zero between kernels.
};

inline constexpr int kStaticSharedBytes = 12 << 10;  // No kernel declares more.

inline unsigned blocks_for(Index count, Index per_block) { return static_cast<unsigned>(ceil_div(count, per_block)); }

// Where the GPU allows it, a kernel starts while the one before is still at work. So each must call follow_previous().
template <auto kFunction, class... Arguments>
void start(const Stream& stream, dim3 grid, dim3 block, Index shared_bytes, const Arguments&... arguments) {
  [[maybe_unused]] static const bool kPrepared = [&] {
    check(cudaFuncSetAttribute(kFunction, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               stream.shared_bytes - kStaticSharedBytes));
    // Kernels can share a multiprocessor only if they divide its cache alike.
    check(cudaFuncSetAttribute(kFunction, cudaFuncAttributePreferredSharedMemoryCarveout, knob("K_CARVE", 50)));
    return true;
  }();
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid,          block,  static_cast<std::size_t>(shared_bytes),
                                  stream.handle, &early, stream.overlaps_kernels ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, kFunction, arguments...));
}

// For the kernels that compute each element of `out` by itself.
template <class Elementwise>
void launch(const Stream& stream, const Elementwise& kernel);

void launch(const Stream& stream, const kernel::Norm& norm);
void launch(const Stream& stream, const kernel::ResponseNorm& norm);
void launch(const Stream& stream, const kernel::FewRowsProduct& product);
void launch(const Stream& stream, const kernel::Dequantize& dequantize);
void launch(const Stream& stream, const kernel::ManyRowsProduct& product);
void launch(const Stream& stream, const kernel::Finish& finish);
void launch(const Stream& stream, const kernel::Attention& attention);
void launch(const Stream& stream, const kernel::SelectKeys& selection);
void launch(const Stream& stream, const kernel::Route& route);
void launch(const Stream& stream, const kernel::EditLogits& edits);
void launch(const Stream& stream, const kernel::Summarize& summarize);
void launch(const Stream& stream, const kernel::Likeliest& likeliest);
void launch(const Stream& stream, const kernel::DrawToken& draw);

// False if tensor cores do not suit this attention.
bool try_in_tiles(const Stream& stream, const kernel::Attention& attention);

}  // namespace gloam::cuda
