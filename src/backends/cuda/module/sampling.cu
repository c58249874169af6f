// What graph/logits.h asks of a row of logits.
#include <cub/device/device_radix_sort.cuh>

#include "backends/cuda/module/rows.cuh"

namespace gloam::cuda {
namespace {

constexpr int kThreads = 1024;
constexpr int kEditingThreads = 256;

__global__ void edit_logits(const __grid_constant__ kernel::EditLogits k) {
  follow_previous();
  const int token = blockIdx.x * kEditingThreads + threadIdx.x;
  if (token >= k.size) return;
  float logit = k.logits[token];
  for (int index = 0; index < k.edit_count; ++index) {
    const LogitEdit& edit = k.edits[index];
    if (token < edit.first || token >= edit.end) continue;
    logit = edit.addend == Logits::kNever
                ? Logits::kNever
                : __fmul_rn(logit, logit < 0 ? edit.if_negative : edit.if_positive) + edit.addend;
  }
  k.logits[token] = logit;
}

__global__ void __launch_bounds__(kThreads) summarize_logits(const __grid_constant__ kernel::Summarize k) {
  follow_previous();
  ScoredToken own{k.first, -INFINITY};
  bool invalid = false;
#pragma unroll 16
  for (int token = k.first + threadIdx.x; token < k.end; token += kThreads) {
    const float logit = k.logits[token];
    invalid |= isnan(logit);
    if (logit > own.logit) own = {token, logit};
  }
  const float highest = across_block<Highest>(own.logit);
  // Ids are exact as floats.
  const float token = -across_block<Highest>(own.logit == highest ? -static_cast<float>(own.token) : -INFINITY);
  float sum = 0;
#pragma unroll 16
  for (int other = k.first + threadIdx.x; other < k.end; other += kThreads) sum += __expf(k.logits[other] - highest);
  sum = across_block<Sum>(sum);
  invalid = __syncthreads_or(invalid) != 0;
  if (threadIdx.x != 0) return;
  const float best = invalid ? NAN : highest;
  *k.out = {{static_cast<TokenId>(token), best}, isfinite(best) ? best + logf(sum) : best};
}

__global__ void number_tokens(TokenId* ids, int size) {
  follow_previous();
  if (const int token = blockIdx.x * kThreads + threadIdx.x; token < size) ids[token] = token;
}

// The order in which a draw goes through the tokens.
struct Order {
  const float* logits;
  const TokenId* ids;  // Null for that of the ids.
};

__global__ void list_tokens(const __grid_constant__ kernel::Likeliest k, Order order) {
  follow_previous();
  for (int i = threadIdx.x; i < k.count; i += kThreads) k.out[i] = {order.ids[i], order.logits[i]};
}

// Each thread weighs a stretch of the tokens. One then walks to a place by way of those sums.
__global__ void __launch_bounds__(kThreads) draw_token(const __grid_constant__ kernel::DrawToken k, Order order) {
  __shared__ double through[kThreads];  // The weight up to the end of each stretch.
  follow_previous();
  float highest = -INFINITY;
  for (int i = threadIdx.x; i < k.size; i += kThreads) highest = fmaxf(highest, order.logits[i]);
  highest = across_block<Highest>(highest);
  const auto weight_of = [&](int i) {
    const float scaled = (order.logits[i] - highest) / k.draw.temperature;
    return scaled > Logits::kNegligible ? expf(scaled) : 0.0F;
  };
  const int length = (k.size + kThreads - 1) / kThreads;
  const auto end_of = [&](int stretch) { return min((stretch + 1) * length, k.size); };
  double own = 0;
  for (int i = threadIdx.x * length; i < end_of(threadIdx.x); ++i) own += weight_of(i);
  through[threadIdx.x] = own;
  __syncthreads();
  if (threadIdx.x != 0) return;
  double all = 0;
  for (double& weight : through) weight = all += weight;

  struct Stop {
    int index;
    double weight;  // Up to and with that token.
  };
  // The first token with some weight at which reached(tokens, weight) holds, or else the last.
  const auto walk = [&](const auto& reached) {
    int stretch = 0;
    for (int step = kThreads / 2; step > 0; step /= 2) {
      const int skipped = stretch + step - 1;
      if (through[skipped] < all && !reached(end_of(skipped), through[skipped])) stretch += step;
    }
    Stop stop{0, stretch > 0 ? through[stretch - 1] : 0};
    for (int i = stretch * length; i < end_of(stretch); ++i) {
      const float weight = weight_of(i);
      if (weight == 0) continue;
      stop = {i, stop.weight + weight};
      if (reached(i + 1, stop.weight)) break;
    }
    return stop;
  };
  Stop last{k.size - 1, all};
  if (k.draw.top_k > 0) last = walk([&](int tokens, double /*weight*/) { return tokens >= k.draw.top_k; });
  if (k.draw.top_p < 1) {
    const double wanted = k.draw.top_p * (k.draw.top_p_of_all ? all : last.weight);
    last = walk([&](int tokens, double weight) { return weight >= wanted || tokens > last.index; });
  }
  const double drawn = k.draw.uniform * last.weight;
  const int index = walk([&](int tokens, double weight) { return weight > drawn || tokens > last.index; }).index;
  *k.out = order.ids != nullptr ? order.ids[index] : index;
}

// The sort is stable, so ties stay in the order of their ids.
Order by_likelihood(const Stream& stream, const float* logits, int size) {
  const Index column = round_up(size, 64);
  if (24 * column > Stream::kWorkspaceBytes) throw std::runtime_error("the vocabulary is too large to sort on a GPU");
  auto* sorted = reinterpret_cast<float*>(stream.workspace);
  auto* ids = reinterpret_cast<TokenId*>(sorted + column);
  TokenId* sorted_ids = ids + column;
  std::size_t spare_bytes = Stream::kWorkspaceBytes - 12 * column;
  start<number_tokens>(stream, blocks_for(size, kThreads), kThreads, 0, ids, size);
  check(cub::DeviceRadixSort::SortPairsDescending(sorted_ids + column, spare_bytes, logits, sorted, ids, sorted_ids,
                                                  size, 0, 32, stream.handle));
  return {sorted, sorted_ids};
}

}  // namespace

void launch(const Stream& stream, const kernel::EditLogits& edits) {
  start<edit_logits>(stream, blocks_for(edits.size, kEditingThreads), kEditingThreads, 0, edits);
}

void launch(const Stream& stream, const kernel::Summarize& summarize) {
  start<summarize_logits>(stream, 1, kThreads, 0, summarize);
}

void launch(const Stream& stream, const kernel::Likeliest& likeliest) {
  start<list_tokens>(stream, 1, kThreads, 0, likeliest, by_likelihood(stream, likeliest.logits, likeliest.size));
}

void launch(const Stream& stream, const kernel::DrawToken& draw) {
  const bool limited = draw.draw.top_k > 0 || draw.draw.top_p < 1;
  start<draw_token>(stream, 1, kThreads, 0, draw,
                    limited ? by_likelihood(stream, draw.logits, draw.size) : Order{draw.logits, nullptr});
}

}  // namespace gloam::cuda
