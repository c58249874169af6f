// The little that the checks need of a test framework. GoogleTest would be one more library to copy.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backends/cpu/backend.h"
#include "backends/cuda/backend.h"
#include "base/error.h"
#include "base/system.h"
#include "core/random.h"

namespace gloam::cuda {

// The largest difference that is allowed, as a share of the expected values' root mean square: that of their row, or
// that of all rows if it is larger.
inline constexpr double kF32Tolerance = 1e-4;
inline constexpr double kBf16Tolerance = 0.05;  // Twelve times its spacing, for the worst of many elements.

struct Bench {
  Device& device;
  ThreadPool pool{default_thread_count()};
  cpu::ExpertCache experts;
  Watcher watcher;

  std::unique_ptr<Program> on_gpu(const Graph& graph, Precision precision) {
    return compile(graph, {precision, device, pool, experts}, watcher);
  }
  std::unique_ptr<Program> on_cpu(const Graph& graph) {
    return cpu::compile(graph, {Precision::kF32, {}, pool, experts}, watcher);
  }
};

// It fails by throwing.
struct Check {
  std::string name;
  std::function<void(Bench&)> body;
};
using Checks = std::vector<Check>;

Checks operation_checks();
Checks program_checks();
Checks logits_checks();

// Prints a line of JSON for each.
void run_benchmarks(Bench& bench, std::span<const std::string> stages);

void expect(bool holds, std::string_view what);
void expect_close(std::span<const float> actual, std::span<const float> expected, double tolerance,
                  std::string_view what, Index channels = 0);
void expect_failure(const std::function<void()>& work, std::string_view text);

// The rows of each sequence's first input, for each run. Sequences keep their caches from run to run.
using Runs = std::vector<std::vector<Index>>;

struct Trial {
  Runs runs;
  Precision precision = Precision::kF32;
  double tolerance = precision == Precision::kF32 ? kF32Tolerance : kBf16Tolerance;
  Index second_rows = 0;  // Of an input that has a row space of its own. It is fed in the first run.
  TokenId ids = 1;        // Integer inputs lie below this.
};

// Feeds both back ends the same random inputs, and compares every output. The cpu's is always at F32.
void compare(Bench& bench, const Graph& graph, const Trial& trial);

}  // namespace gloam::cuda
