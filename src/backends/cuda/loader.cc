#include "backends/cuda/loader.h"

#include <dlfcn.h>

#include "base/error.h"

namespace gloam::cuda {
namespace {

constexpr std::string_view kLibrary = "libgloam_cuda.so";

const Module& load_module() {
  void* library = dlopen(std::string(kLibrary).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "gloam_cuda_module") : nullptr;
  if (entry == nullptr) {
    const std::string_view cause = dlerror();
    if (!cause.starts_with(kLibrary)) fail("--device cuda cannot load its module: {}", cause);
    fail(
        "--device cuda needs {}, which this build lacks. Install the CUDA toolkit, 12 or later, with its nvcc on PATH; "
        "then delete the folder build and build again. Or use --device cpu",
        kLibrary);
  }
  const Module& module = *reinterpret_cast<decltype(&gloam_cuda_module)>(entry)();
  if (std::string_view(module.version) != GLOAM_VERSION)
    fail("{} is that of gloam {}, but this is {}; build it again", kLibrary, module.version, GLOAM_VERSION);
  if (const std::string obstacle = module.obstacle(); !obstacle.empty())
    fail("--device cuda cannot run: {}. --device cpu needs no GPU", obstacle);
  return module;
}

const Module& the_module() {
  static const Module& module = load_module();
  return module;
}

}  // namespace

void expect_gpu() { the_module(); }

std::unique_ptr<Device> open_gpu() { return the_module().open(); }

}  // namespace gloam::cuda
