// Attention for many queries, on tensor cores. A block keeps its queries in registers, and goes through the keys a tile
// at a time with a running softmax, while the next tile arrives.
#include "backends/cuda/module/rows.cuh"

namespace gloam::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;
constexpr int kTileKeys = 64;
constexpr int kFewestQueries = 16;
constexpr float kLog2E = 1.44269504F;

// Rows are padded, so that the eight of a matrix lie in different banks.
template <int kSize>
struct Tile {
  Half keys[kTileKeys][kSize + 8];
  Half values[kTileKeys][kSize + 8];
};

// A warp's share of 16 queries. Each lane works on two of them, eight apart.
template <int kSize>
struct Queries {
  unsigned channels[kSize / 16][4];
  int seen[2];
  float highest[2];
  float total[2];  // Of this lane's keys.
  float sums[kSize / 8][4];
  float scores[kTileKeys / 8][4];

  // Turns the scores into weights.
  __device__ void weigh(int first_key, float scale) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int left = seen[side] - first_key - threadIdx.x % 4 * 2;
      if (seen[side] < first_key + kTileKeys) {
#pragma unroll
        for (int n = 0; n < kTileKeys / 8; ++n) {
          if (8 * n >= left) scores[n][2 * side] = -INFINITY;
          if (8 * n + 1 >= left) scores[n][2 * side + 1] = -INFINITY;
        }
      }
      float best = highest[side];
#pragma unroll
      for (auto& some : scores) best = fmaxf(best, fmaxf(some[2 * side], some[2 * side + 1]));
      best = across_lanes<Highest, 4>(best);
      const float fading = fast_exp2((highest[side] - best) * scale);
      highest[side] = best;
      total[side] *= fading;
#pragma unroll
      for (int i = 2 * side; i < 2 * side + 2; ++i) {
#pragma unroll
        for (auto& some : sums) some[i] *= fading;
#pragma unroll
        for (auto& some : scores) total[side] += some[i] = fast_exp2(some[i] * scale - best * scale);
      }
    }
  }
};

template <int kSize, int kGroups>
__device__ void score(const Tile<kSize>& tile, Queries<kSize> (&groups)[kGroups]) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll
  for (int c = 0; c < kSize / 32; ++c) {
#pragma unroll
    for (int n = 0; n < kTileKeys / 8; ++n) {
      unsigned keys[4];
      load_matrices(keys, &tile.keys[8 * n + lane % 8][32 * c + lane / 8 * 8]);
#pragma unroll
      for (auto& group : groups) {
        if (c == 0) group.scores[n][0] = group.scores[n][1] = group.scores[n][2] = group.scores[n][3] = 0;
        multiply_tiles(group.scores[n], group.channels[2 * c], keys[0], keys[1]);
        multiply_tiles(group.scores[n], group.channels[2 * c + 1], keys[2], keys[3]);
      }
    }
  }
}

template <int kSize, int kGroups>
__device__ void mix(const Tile<kSize>& tile, Queries<kSize> (&groups)[kGroups]) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll
  for (int n = 0; n < kTileKeys / 16; ++n) {
    unsigned weights[kGroups][4];
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float (&some)[4] = groups[g].scores[2 * n + i / 2];
        weights[g][i] = packed(some[i % 2 * 2], some[i % 2 * 2 + 1]);
      }
    }
#pragma unroll
    for (int c = 0; c < kSize / 16; ++c) {
      unsigned values[4];
      load_transposed_matrices(values, &tile.values[16 * n + lane % 16][16 * c + lane / 16 * 8]);
#pragma unroll
      for (int g = 0; g < kGroups; ++g) {
        multiply_tiles(groups[g].sums[2 * c], weights[g], values[0], values[1]);
        multiply_tiles(groups[g].sums[2 * c + 1], weights[g], values[2], values[3]);
      }
    }
  }
}

// The grid is [blocks of queries, heads, sequences].
template <int kSize, int kGroups>
__global__ void __launch_bounds__(kThreads, 2) attend_in_tiles(const __grid_constant__ kernel::Attention k) {
  follow_previous();
  const Span own = k.queries.spans[blockIdx.z];
  const Span span = span_of_keys(k.keys, blockIdx.z);
  const int first_query = blockIdx.x * kWarps * kGroups * 16;
  if (first_query >= own.count) return;
  const int channel = blockIdx.y * kSize + threadIdx.x % 4 * 2;
  const auto index_of = [&](int g, int side) -> int {
    return first_query + (threadIdx.x / kWarp * kGroups + g) * 16 + 8 * side + threadIdx.x % kWarp / 4;
  };

  Queries<kSize> groups[kGroups] = {};
  int most_seen = 0;
#pragma unroll
  for (int g = 0; g < kGroups; ++g) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int index = min(index_of(g, side), own.count - 1);
      const Row query = row_of(k.queries, own.first + index).from(channel);
#pragma unroll
      for (int c = 0; c < kSize / 8; ++c) {
        groups[g].channels[c / 2][c % 2 * 2 + side] = query.is_bf16
                                                          ? reinterpret_cast<const unsigned*>(query.data)[4 * c]
                                                          : packed(query[8 * c], query[8 * c + 1]);
      }
      groups[g].highest[side] = -INFINITY;  // Every query sees the first key.
      groups[g].seen[side] = keys_seen(k, {static_cast<int>(blockIdx.z), index, own}, span);
      most_seen = max(most_seen, groups[g].seen[side]);
    }
  }
  most_seen = static_cast<int>(across_block<Highest>(static_cast<float>(most_seen)));

  Tile<kSize>* tiles = dynamic_shared<Tile<kSize>>();
  constexpr int kCopiesPerKey = kSize / 8;
  const int copied = threadIdx.x % kCopiesPerKey * 8;
  const int key_channel = blockIdx.y / (k.heads / k.key_heads) * kSize + copied;
  const Half* keys = reinterpret_cast<const Half*>(start_of(k.keys, span).data) + key_channel;
  const Half* values = reinterpret_cast<const Half*>(start_of(k.values, span).data) + key_channel;
  const auto fetch = [&](int tile) {
#pragma unroll
    for (int i = 0; i < kTileKeys * kCopiesPerKey / kThreads; ++i) {
      const int slot = (i * kThreads + threadIdx.x) / kCopiesPerKey;
      const Index source = Index{min(tile * kTileKeys + slot, most_seen - 1)} * k.keys.channels;
      start_copy16(&tiles[tile % 2].keys[slot][copied], keys + source);
      start_copy16(&tiles[tile % 2].values[slot][copied], values + source);
    }
  };
  fetch(0);
  for (int tile = 0; tile * kTileKeys < most_seen; ++tile) {
    finish_copies();
    __syncthreads();
    if ((tile + 1) * kTileKeys < most_seen) fetch(tile + 1);
    score(tiles[tile % 2], groups);
#pragma unroll
    for (auto& group : groups) group.weigh(tile * kTileKeys, k.scale * kLog2E);
    mix(tiles[tile % 2], groups);
  }

#pragma unroll
  for (int g = 0; g < kGroups; ++g) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const float inverse = 1 / across_lanes<Sum, 4>(groups[g].total[side]);
      if (index_of(g, side) >= own.count) continue;
      const Row out = row_of(k.out, own.first + index_of(g, side)).from(channel);
#pragma unroll
      for (int c = 0; c < kSize / 8; ++c) {
        const float2 two = {groups[g].sums[c][2 * side] * inverse, groups[g].sums[c][2 * side + 1] * inverse};
        if (out.is_bf16) {
          reinterpret_cast<unsigned*>(out.data)[4 * c] = packed(two.x, two.y);
        } else {
          reinterpret_cast<float2*>(out.data)[4 * c] = two;
        }
      }
    }
  }
}

template <int kSize, int kGroups>
void launch_with(const Stream& stream, const kernel::Attention& attention) {
  const dim3 grid(blocks_for(attention.most_queries, kWarps * kGroups * 16), attention.heads, attention.out.sequences);
  start<attend_in_tiles<kSize, kGroups>>(stream, grid, kThreads, 2 * sizeof(Tile<kSize>), attention);
}

}  // namespace

bool try_in_tiles(const Stream& stream, const kernel::Attention& attention) {
  const int size = attention.keys.channels / attention.key_heads;
  if (!attention.keys.is_bf16 || attention.rotated_keys.channels > 0 || attention.most_queries < kFewestQueries ||
      (size != 64 && size != 128)) {
    return false;
  }
  size == 64 ? launch_with<64, 2>(stream, attention) : launch_with<128, 1>(stream, attention);
  return true;
}

}  // namespace gloam::cuda
