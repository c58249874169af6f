// The cuda back end's tests and stage benchmarks. They need no files.
//   cuda_check [PART...]         the checks, or those whose names hold one of the parts
//   cuda_check bench [STAGE...]  the speeds, with random weights of the published sizes
#include <algorithm>

#include "cuda/check.h"

namespace gloam::cuda {
namespace {

constexpr int kSkipped = 77;  // As in Automake and CTest.

int run_checks(Bench& bench, std::span<const std::string> parts) {
  int passed = 0;
  int failed = 0;
  for (const Checks& checks : {operation_checks(), program_checks(), logits_checks()}) {
    for (const auto& [name, body] : checks) {
      const auto is_in_name = [&](const std::string& part) { return name.find(part) != std::string::npos; };
      if (!parts.empty() && std::ranges::none_of(parts, is_in_name)) continue;
      try {
        body(bench);
        ++passed;
      } catch (const std::exception& error) {
        fmt::print(stderr, "FAILED {}: {}\n", name, error.what());
        ++failed;
      }
    }
  }
  fmt::print("{}: {} passed, {} failed\n", bench.device.name(), passed, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
}

int run(std::span<const std::string> arguments) {
  if (const std::string obstacle = gloam_cuda_module()->obstacle(); !obstacle.empty()) {
    fmt::print("skipped: {}\n", obstacle);
    return kSkipped;
  }
  const std::unique_ptr<Device> device = gloam_cuda_module()->open();
  Bench bench{*device};
  if (arguments.empty() || arguments[0] != "bench") return run_checks(bench, arguments);
  run_benchmarks(bench, arguments.subspan(1));
  return 0;
}

}  // namespace
}  // namespace gloam::cuda

int main(int count, char** arguments) try {
  return gloam::cuda::run(std::vector<std::string>(arguments + 1, arguments + count));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
