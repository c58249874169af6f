// The kernels in which each thread computes one element.
#include "backends/cuda/module/rows.cuh"

namespace gloam::cuda {
namespace {

constexpr int kBlockChannels = 64;
constexpr int kBlockRows = 4;

__device__ Row row_in(const Tensor& x, int sequence, int index) { return row_of(x, x.spans[sequence].first + index); }

__device__ float element(const kernel::Channels& k, int row, int c) { return row_of(k.x, row)[k.first + c]; }

__device__ float element(const kernel::Concatenate& k, int row, int c) {
  return c < k.a.channels ? row_of(k.a, row)[c] : row_of(k.b, row)[c - k.a.channels];
}

__device__ float element(const kernel::Reshape& k, int row, int c) {
  const Place place = place_of(k.out, row);
  return row_in(k.x, place.sequence, 0).from(Index{place.index} * k.out.channels)[c];
}

__device__ float element(const kernel::Reflect& k, int row, int c) {
  const Place place = place_of(k.out, row);
  return row_in(k.x, place.sequence, abs(place.index - 1))[c];
}

__device__ float element(const kernel::ChosenRows& k, int row, int c) {
  const Place place = place_of(k.out, row);
  return row_in(k.x, place.sequence, k.x.spans[place.sequence].count - place.span.count + place.index)[c];
}

__device__ float element(const kernel::Add& k, int row, int c) { return row_of(k.a, row)[c] + row_of(k.b, row)[c]; }

__device__ float element(const kernel::Multiply& k, int row, int c) {
  return row_of(k.a, row)[c] * row_beside(k.b, k.a, row)[c];
}

__device__ float element(const kernel::Activate& k, int row, int c) {
  return activated(k.function, row_of(k.x, row)[c]);
}

__device__ float element(const kernel::Scale& k, int row, int c) {
  const float x = row_of(k.x, row)[c];
  return x * (x > 0 ? k.positive : k.negative);
}

__device__ float element(const kernel::Snake& k, int row, int c) {
  const float x = row_of(k.x, row)[c];
  const float sine = sinf(k.alpha[c] * x);
  return x + sine * sine / (k.alpha[c] + k.epsilon);
}

__device__ float element(const kernel::AddPositions& k, int row, int c) {
  return row_of(k.x, row)[c] + k.table[static_cast<Index>(place_of(k.x, row).position()) * k.x.channels + c];
}

__device__ float element(const kernel::RotaryAngles& k, int row, int c) {
  const int pairs = k.out.channels / 2;
  const float angle = static_cast<float>(place_of(k.out, row).position()) * k.frequencies[c % pairs];
  return c < pairs ? cosf(angle) : sinf(angle);
}

__device__ float element(const kernel::Rope& k, int row, int c) {
  const Row x = row_of(k.x, row);
  const int pairs = k.angles.channels / 2;
  const int within = c % k.head_size;
  if (within >= 2 * pairs) return x[c];
  const bool halves = k.pairing == Pairing::kHalves;
  const int pair = halves ? within % pairs : within / 2;
  const int distance = halves ? pairs : 1;
  const bool leads = halves ? within < pairs : within % 2 == 0;
  const Row angles = row_of(k.angles, row);
  return x[c] * angles[pair] + (leads ? -x[c + distance] : x[c - distance]) * angles[pairs + pair];
}

__device__ float element(const kernel::Windows& k, int row, int c) {
  const Place place = place_of(k.out, row);
  const int width = k.x.channels / k.heads;
  const int part = c / width;
  const int source = place.index * k.stride - k.padding + part % k.taps * k.dilation;
  if (source < 0 || source >= k.x.spans[place.sequence].count) return 0;
  return row_in(k.x, place.sequence, source)[part / k.taps * width + c % width];
}

template <class Elementwise>
__global__ void each_element(const __grid_constant__ Elementwise k) {
  follow_previous();
  const int row = blockIdx.x * kBlockRows + threadIdx.y;
  const int c = blockIdx.y * kBlockChannels + threadIdx.x;
  if (row < k.out.rows && c < k.out.channels) row_of(k.out, row).set(c, element(k, row, c));
}

}  // namespace

template <class Elementwise>
void launch(const Stream& stream, const Elementwise& kernel) {
  const dim3 grid(blocks_for(kernel.out.rows, kBlockRows), blocks_for(kernel.out.channels, kBlockChannels));
  start<each_element<Elementwise>>(stream, grid, dim3(kBlockChannels, kBlockRows), 0, kernel);
}

template void launch(const Stream&, const kernel::Channels&);
template void launch(const Stream&, const kernel::Concatenate&);
template void launch(const Stream&, const kernel::Reshape&);
template void launch(const Stream&, const kernel::Reflect&);
template void launch(const Stream&, const kernel::ChosenRows&);
template void launch(const Stream&, const kernel::Add&);
template void launch(const Stream&, const kernel::Multiply&);
template void launch(const Stream&, const kernel::Activate&);
template void launch(const Stream&, const kernel::Scale&);
template void launch(const Stream&, const kernel::Snake&);
template void launch(const Stream&, const kernel::AddPositions&);
template void launch(const Stream&, const kernel::RotaryAngles&);
template void launch(const Stream&, const kernel::Rope&);
template void launch(const Stream&, const kernel::Windows&);

}  // namespace gloam::cuda
