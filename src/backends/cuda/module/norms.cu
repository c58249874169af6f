// Norms that stand alone.
#include "backends/cuda/module/staging.cuh"

namespace gloam::cuda {
namespace {

__global__ void __launch_bounds__(kStagingThreads, 6) norm_rows(const __grid_constant__ kernel::Norm k, int depth) {
  follow_previous();
  float* staged = dynamic_shared<float>();
  const float factor = stage_row(k.normalizer, k.x, blockIdx.x, 0, k.x.channels, depth, staged);
  const Row out = row_of(k.out, blockIdx.x);
  for (int c = threadIdx.x; c < k.x.channels; c += kStagingThreads) out.set(c, staged[staged_at(c)] * factor);
}

__global__ void measure_channels(const __grid_constant__ kernel::ResponseNorm k) {
  follow_previous();
  const int c = blockIdx.x * kWarp + threadIdx.x;
  if (c >= k.x.channels) return;
  const Span span = k.x.spans[blockIdx.y];
  const Row first = start_of(k.x, span);
  double squares = 0;
  for (int index = 0; index < span.count; ++index) {
    const double value = first.from(Index{index} * k.x.channels)[c];
    squares += value * value;
  }
  k.lengths[blockIdx.y * k.x.channels + c] = static_cast<float>(sqrt(squares));
}

__global__ void respond(const __grid_constant__ kernel::ResponseNorm k) {
  follow_previous();
  const int channels = k.x.channels;
  const float* lengths = k.lengths + place_of(k.x, blockIdx.x).sequence * channels;
  float sum = 0;
  for (int c = threadIdx.x; c < channels; c += kStagingThreads) sum += lengths[c];
  const float divisor = across_block<Sum>(sum) / static_cast<float>(channels) + k.epsilon;
  const Row x = row_of(k.x, blockIdx.x);
  const Row out = row_of(k.out, blockIdx.x);
  for (int c = threadIdx.x; c < channels; c += kStagingThreads)
    out.set(c, x[c] * (1 + k.gain[c] * lengths[c] / divisor) + k.bias[c]);
}

}  // namespace

void launch(const Stream& stream, const kernel::Norm& norm) {
  const auto depth = static_cast<int>(round_up(norm.x.channels, 4));
  start<norm_rows>(stream, norm.x.rows, kStagingThreads, 4 * staged_at(depth), norm, depth);
}

void launch(const Stream& stream, const kernel::ResponseNorm& norm) {
  start<measure_channels>(stream, dim3(blocks_for(norm.x.channels, kWarp), norm.x.sequences), kWarp, 0, norm);
  start<respond>(stream, norm.x.rows, kStagingThreads, 0, norm);
}

}  // namespace gloam::cuda
