// Chooses among the matmul shaders, and launches one.
#pragma once

#include "backends/vulkan/matrix.h"

namespace gloam::vulkan {

// With at most this many rows, a matmul reads each weight once and needs no tiles.
inline constexpr Index kMostVectorRows = 8;

// How tiles are multiplied, where the precision allows it.
enum class Tiling : std::uint8_t { kPlain, kIntegers, kCooperative };

// output = activation(input · weights + bias) * (the gated twin, or factor) + addend
struct Product {
  MatrixLayout layout;
  Region weights;
  Region bias;
  Index outputs = 0;  // Rows of weights in each head, the gated twin's included.
  Index heads = 1;
  bool is_gated = false;
  bool fine_inputs = false;
  Activation activation = Activation::kNone;
  const op::Conv* conv = nullptr;

  Index rows = 0;
  Region batch_layout;
  int input_space = 0;
  int output_space = 0;
  Region input;
  Region factor;
  Region addend;
  Region output;

  // With routes, the heads are experts, and the output has a row for each pick: one row's choice of one expert.
  Region routes;
  Region picks;  // Those of each expert, if there are more rows than kMostVectorRows.
  Index picks_per_row = 0;
  Index picks_per_input = 1;
};

void multiply(Stream& stream, Tiling tiling, const Product& product);

// The fastest that the device offers, or the one that GLOAM_VULKAN_MATMUL names, provided that it gives the plain
// one's result on this device.
Tiling choose_tiling(Stream& stream, ThreadPool& pool, Watcher& watcher);

}  // namespace gloam::vulkan
