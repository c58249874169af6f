#include "backends/cuda/module/device.h"

#include <mutex>

#include "backends/cuda/module/stream.cuh"

namespace gloam::cuda {
namespace {

constexpr int kOldestMajor = 8;  // The first with BF16 tensor cores.

// Taking and freeing memory can wait for every stream, which would spoil another thread's capture.
std::recursive_mutex whole_device;

cudaDeviceProp read_properties() {
  cudaDeviceProp properties;
  check(cudaGetDeviceProperties(&properties, 0));
  return properties;
}

class GraphRecording : public Recording {
 public:
  GraphRecording(cudaGraph_t graph, cudaStream_t stream) : stream_(stream) {
    const cudaError_t status = cudaGraphInstantiate(&executable_, graph, 0);
    cudaGraphDestroy(graph);
    check(status);
  }
  ~GraphRecording() override { cudaGraphExecDestroy(executable_); }

  void replay() override { check(cudaGraphLaunch(executable_, stream_)); }

 private:
  cudaStream_t stream_;
  cudaGraphExec_t executable_ = nullptr;
};

class CudaDevice : public Device {
 public:
  ~CudaDevice() override {
    const std::lock_guard lock(whole_device);
    if (stream_.blas != nullptr) cublasDestroy(stream_.blas);
    cudaFree(stream_.workspace);
    cudaFree(stream_.counters);
    if (stream_.handle != nullptr) cudaStreamDestroy(stream_.handle);
  }

  // Apart from the constructor, so that a failure frees what came before it.
  void start_up() {
    const std::lock_guard lock(whole_device);
    stream_.multiprocessors = properties_.multiProcessorCount;
    stream_.shared_bytes = static_cast<int>(properties_.sharedMemPerBlockOptin);
    stream_.overlaps_kernels = properties_.major >= 9 && knob("K_PDL", 1);
    check(cudaStreamCreateWithFlags(&stream_.handle, cudaStreamNonBlocking));
    check(cudaMalloc(&stream_.workspace, Stream::kWorkspaceBytes));
    check(cudaMalloc(&stream_.counters, Stream::kCounters * sizeof(int)));
    check(cudaMemsetAsync(stream_.counters, 0, Stream::kCounters * sizeof(int), stream_.handle));
    check(cublasCreate(&stream_.blas));
    check(cublasSetStream(stream_.blas, stream_.handle));
    check(cublasSetWorkspace(stream_.blas, stream_.workspace, Stream::kWorkspaceBytes));
    check(cublasSetMathMode(stream_.blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  }

  std::string name() const override { return properties_.name; }

  Index free_memory() const override {
    std::size_t available = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&available, &total));
    return static_cast<Index>(available);
  }

  // Staging takes 4.5 bytes a channel.
  Index longest_staged_row() const override { return (stream_.shared_bytes - kStaticSharedBytes) * 2 / 9; }

  std::byte* allocate(Index bytes, Memory memory) override {
    const std::lock_guard lock(whole_device);
    std::byte* data = nullptr;
    const cudaError_t status = memory == Memory::kDevice ? cudaMalloc(&data, bytes) : cudaMallocHost(&data, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    check(status);
    return data;
  }

  void release(std::byte* data, Memory memory) noexcept override {
    const std::lock_guard lock(whole_device);
    cudaStreamSynchronize(stream_.handle);
    memory == Memory::kDevice ? cudaFree(data) : cudaFreeHost(data);
  }

  void copy(void* to, const void* from, Index bytes) override {
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.handle));
  }

  void launch(const Kernel& kernel) override {
    std::visit([&](const auto& arguments) { cuda::launch(stream_, arguments); }, kernel);
  }

  void wait() override { check(cudaStreamSynchronize(stream_.handle)); }

  std::unique_ptr<Recording> record(const std::function<void()>& work) override {
    const std::lock_guard lock(whole_device);
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(stream_.handle, cudaStreamCaptureModeThreadLocal));
    try {
      work();
    } catch (...) {
      if (cudaStreamEndCapture(stream_.handle, &graph) == cudaSuccess) cudaGraphDestroy(graph);
      throw;
    }
    check(cudaStreamEndCapture(stream_.handle, &graph));
    return std::make_unique<GraphRecording>(graph, stream_.handle);
  }

 private:
  cudaDeviceProp properties_ = read_properties();
  Stream stream_;
};

std::string obstacle() {
  const auto spelt = [](int version) { return std::to_string(version / 1000); };
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return "there is no NVIDIA driver";
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver)
    return "the NVIDIA driver is for CUDA " + spelt(driver) + ", but gloam was built with CUDA " +
           spelt(CUDART_VERSION);
  if (status == cudaErrorNoDevice) return "the NVIDIA driver shows no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";
  if (status != cudaSuccess) return std::string("the NVIDIA driver says: ") + cudaGetErrorString(status);
  const cudaDeviceProp properties = read_properties();
  if (properties.major >= kOldestMajor) return "";
  return std::string("the ") + properties.name + " is older than Ampere, the first that gloam's kernels run on";
}

std::unique_ptr<Device> open_device() {
  auto device = std::make_unique<CudaDevice>();
  device->start_up();
  return device;
}

}  // namespace
}  // namespace gloam::cuda

const gloam::cuda::Module* gloam_cuda_module() {
  static const gloam::cuda::Module module{GLOAM_VERSION, gloam::cuda::obstacle, gloam::cuda::open_device};
  return &module;
}
