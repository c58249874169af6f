// Prints, as JSON, the most that this machine can do in a second with THREADS threads: limits THREADS
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/instructions.h"
#include "base/memory.h"
#include "base/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/limits.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {
namespace {

volatile float sink = 0;  // Results go here and inputs come from here, so that nothing is computed beforehand.

// Repeats one instruction on registers alone, in enough chains to hide its latency. Returns the operations.
template <class Step>
double repeat(Index products_per_lane, const Step& step) {
  constexpr Index kRounds = 2'000'000;
  constexpr int kChains = 12;
  Floats sums[kChains];
  for (Floats& sum : sums) sum = all(sink);
  const Floats operand = all(sink);
  for (Index round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = step(sum, operand);
  }
  for (const Floats sum : sums) sink = hn::GetLane(sum);
  return 2.0 * kRounds * kChains * kLanes * static_cast<double>(products_per_lane);
}

// The same on AMX, in four chains. One real product gives the registers their full size.
template <Precision Form>
double repeat_on_amx() {
  constexpr Index kRounds = 400'000;
#if HWY_TARGET == HWY_AVX3_DL
  HWY_ALIGN float room[2][amx::Registers::kRows * kStripWidth] = {};
  const auto* zeros = reinterpret_cast<const std::byte*>(room[0]);
  amx::Registers registers;
  registers.multiply({zeros, 64, zeros, 32, room[1], kStripWidth}, amx::Registers::kRows);
  for (Index round = 0; round < kRounds; ++round) {
    if (Form == Precision::kInt8) asm volatile(".irp sums,0,1,2,3\ntdpbsud %tmm6, %tmm4, %tmm\\sums\n.endr");
    if (Form == Precision::kBf16) asm volatile(".irp sums,0,1,2,3\ntdpbf16ps %tmm6, %tmm4, %tmm\\sums\n.endr");
  }
#endif
  return 2.0 * kRounds * 4 * 16 * 16 * (Form == Precision::kInt8 ? 64 : 32);
}

double multiply_f32() {
  return repeat(1, [](Floats sum, Floats operand) { return hn::MulAdd(operand, operand, sum); });
}

double multiply_bf16() {
  if (kHandsOnToAmx && amx::is_used()) return repeat_on_amx<Precision::kBf16>();
  if (!kBf16Inputs) return multiply_f32();
  return repeat(2, [](Floats sum, Floats operand) {
    Floats unused = hn::Zero(kF32);
    return hn::ReorderWidenMulAccumulate(kF32, hn::BitCast(kBf16, operand), hn::BitCast(kBf16, operand), sum, unused);
  });
}

// Without VNNI, x86 takes two multiplications and an addition, even if saturation is ignored.
double multiply_int8() {
  if (kHandsOnToAmx && amx::is_used()) return repeat_on_amx<Precision::kInt8>();
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if (with_dot_products() != nullptr) {
    return repeat(4, [](Floats sum, Floats operand) {
      if constexpr (kLanes == 8) asm("%{vex%} vpdpbusd %1, %1, %0" : "+x"(sum.raw) : "x"(operand.raw));
      if constexpr (kLanes == 16) asm("vpdpbusd %1, %1, %0" : "+v"(sum.raw) : "v"(operand.raw));
      return sum;
    });
  }
#endif
  return repeat(4, [](Floats sum, Floats operand) {
    constexpr hn::ScalableTag<std::int16_t> kI16;
    if constexpr (kHasVnni || !HWY_ARCH_X86) {
      return hn::BitCast(kF32, multiply_codes<Precision::kInt8>(hn::BitCast(kU8, operand), hn::BitCast(kI8, operand),
                                                                hn::BitCast(kI32, sum)));
    } else {
      const auto pairs = hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, sum), hn::BitCast(kI8, operand));
      return hn::BitCast(kF32, hn::Add(hn::BitCast(kI32, sum), hn::WidenMulPairwiseAdd(kI32, pairs, hn::Set(kI16, 1))));
    }
  });
}

double read_bytes(const std::byte* bytes, Index count) {
  Words sum = hn::Zero(kU32);
  for (const std::byte* end = bytes + count; bytes < end; bytes += kVectorBytes) {
    __builtin_prefetch(bytes + 2 * kPrefetchBytes, 0, /*into the second-level cache*/ 2);
    sum = hn::Xor(sum, hn::Load(kU32, reinterpret_cast<const std::uint32_t*>(bytes)));
  }
  sink = static_cast<float>(hn::ReduceSum(kU32, sum));
  return static_cast<double>(count);
}

}  // namespace
}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gloam::cpu {
namespace {

HWY_EXPORT(multiply_f32);
HWY_EXPORT(multiply_bf16);
HWY_EXPORT(multiply_int8);
HWY_EXPORT(read_bytes);

constexpr Index kTaskBytes = Index{16} << 20;
constexpr Index kTasks = 96;  // 1.6 GB, which is far more than any cache holds.

// The best of several tries. work(task) returns how much it did.
template <class Work>
double best_rate(ThreadPool& pool, Index tasks, const Work& work) {
  double best = 0;
  for (int attempt = 0; attempt < 5; ++attempt) {
    std::atomic<double> done = 0;
    const auto start = std::chrono::steady_clock::now();
    pool.run(tasks, [&](Index task, int /*thread*/) { done += work(task); });
    best = std::max(best, done / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

void print_limits(int threads) {
  limit_instruction_sets();
  ThreadPool pool(threads);
  const Pages memory(kTasks * kTaskBytes);
  std::memset(memory.data(), 0, memory.size());
  const auto arithmetic = [&](double (*multiply)()) {
    return best_rate(pool, 4 * threads, [&](Index /*task*/) { return multiply(); });
  };
  const double reading = best_rate(pool, kTasks, [&](Index task) {
    return HWY_DYNAMIC_DISPATCH(read_bytes)(memory.data() + task * kTaskBytes, kTaskBytes);
  });
  fmt::print(R"({{"int8": {:.4g}, "bf16": {:.4g}, "f32": {:.4g}, "memory": {:.4g}}})"
             "\n",
             arithmetic(HWY_DYNAMIC_POINTER(multiply_int8)), arithmetic(HWY_DYNAMIC_POINTER(multiply_bf16)),
             arithmetic(HWY_DYNAMIC_POINTER(multiply_f32)), reading);
}

}  // namespace
}  // namespace gloam::cpu

int main(int count, char** arguments) try {
  gloam::cpu::print_limits(count > 1 ? std::stoi(arguments[1]) : 1);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
#endif
