#include "backends/cuda/matrices.h"
#include "backends/cuda/steps.h"

namespace gloam::cuda {
namespace {

// Up to so many rows, our own kernel is the faster. cuBLAS needs codes turned into floats first.
constexpr int kFewRowsOfFloats = 4;
constexpr int kFewRowsOfCodes = 16;
constexpr Index kDequantizedBytes = Index{64} << 20;

class ProductStep {
 public:
  ProductStep(const Product& product, const WeightMatrix& weights, Constants& constants)
      : product_(&product), weights_(weights), norm_(product.norm, constants) {
    std::vector<float> biases;
    Index row = 0;
    for (const op::Linear* part : parts_of(product)) {
      if (part->bias) {
        biases.resize(weights.rows);
        part->bias.read(0, std::span(biases).subspan(row, part->weight.rows));
      }
      row += part->weight.rows;
    }
    bias_ = constants.upload(biases);
  }

  void operator()(Frame& frame) const {
    const Epilogue epilogue = epilogue_in(frame);
    const int rows = epilogue.outlets[0].out.rows;
    if (rows == 0) return;
    if (rows <= (product_->packing.quantized() ? kFewRowsOfCodes : kFewRowsOfFloats) && product_->conv == nullptr &&
        weights_.depth <= frame.device().longest_staged_row()) {
      frame.launch(kernel::FewRowsProduct{frame.tensor(product_->input), norm_.in(frame), weights_, epilogue});
    } else {
      multiply_many_rows(frame, epilogue);
    }
  }

 private:
  Epilogue epilogue_in(const Frame& frame) const {
    Epilogue epilogue{.bias = bias_, .heads = static_cast<int>(product_->heads())};
    int row = 0;
    for (const Branch& branch : product_->branches) {
      const Node* rope = product_->ropes.at(epilogue.outlet_count);
      Outlet& outlet = epilogue.outlets[epilogue.outlet_count++];
      outlet = {.out = frame.tensor(branch.output),
                .factor = frame.tensor(branch.factor),
                .addend = frame.tensor(branch.addend),
                .first_row = row,
                .first_pair = epilogue.pairs,
                .activation = branch.activation,
                .gated = branch.gated != nullptr};
      if (rope != nullptr) {
        outlet.angles = frame.tensor(rope->inputs[1]);
        outlet.head_size = static_cast<int>(std::get<op::Rope>(rope->operation).head_size);
        outlet.pairing = std::get<op::Rope>(rope->operation).pairing;
      }
      const int sums = outlet.out.channels * (outlet.gated ? 2 : 1);
      row += sums;
      epilogue.pairs += static_cast<int>(ceil_div(sums / epilogue.heads, 2));
    }
    return epilogue;
  }

  void multiply_many_rows(Frame& frame, const Epilogue& epilogue) const {
    const bool halves = weights_.form != Form::kF32;
    const auto temporary = [&](Index channels, bool is_bf16) {
      Tensor tensor = epilogue.outlets[0].out;
      tensor.kept_at = -1;
      tensor.channels = static_cast<int>(channels);
      tensor.is_bf16 = is_bf16;
      return tensor;
    };
    const auto bytes_of = [](const Tensor& tensor) {
      return round_up(Index{tensor.rows} * tensor.channels * (tensor.is_bf16 ? 2 : 4), kAlignment);
    };
    const bool all_narrow = std::ranges::all_of(std::span(epilogue.outlets).first(epilogue.outlet_count),
                                                [](const Outlet& outlet) { return outlet.out.is_bf16; });
    Tensor sums = temporary(round_up(weights_.rows, 8), halves && all_narrow);
    Tensor prepared = temporary(Index{weights_.columns} * epilogue.heads, halves);
    const bool quantized = product_->packing.quantized();
    const Index dequantized_row = 2 * Index{weights_.depth};
    const auto part_rows = static_cast<int>(
        quantized && epilogue.heads == 1
            ? std::min<Index>(weights_.rows, round_up(ceil_div(kDequantizedBytes, dequantized_row), kAlignment))
            : weights_.rows);
    sums.data = frame.scratch(bytes_of(sums) + bytes_of(prepared) + (quantized ? part_rows * dequantized_row : 0));
    prepared.data = sums.data + bytes_of(sums);
    std::byte* dequantized = prepared.data + bytes_of(prepared);

    const Tensor x = prepare(frame, prepared);
    for (int first = 0; first < weights_.rows; first += part_rows) {
      WeightMatrix part = weights_;
      part.data += Index{first} * part.row_bytes;
      part.rows = std::min(part_rows, weights_.rows - first);
      if (quantized) {
        frame.launch(kernel::Dequantize{dequantized, part});
        part.data = dequantized;
      }
      frame.launch(kernel::ManyRowsProduct{sums, x, part, epilogue.heads, first});
    }
    frame.launch(kernel::Finish{sums, epilogue});
  }

  // The rows that cuBLAS multiplies: the input itself if it will do, or else what is made of it in `room`.
  Tensor prepare(const Frame& frame, const Tensor& room) const {
    const Tensor x = frame.tensor(product_->input);
    if (const op::Conv* conv = product_->conv) {
      frame.launch(kernel::Windows{room, x, static_cast<int>(product_->heads()), static_cast<int>(conv->taps),
                                   static_cast<int>(conv->stride), static_cast<int>(conv->dilation),
                                   static_cast<int>(conv->padding)});
    } else if (product_->norm != nullptr) {
      frame.launch(kernel::Norm{room, x, norm_.in(frame)});
    } else if (x.is_bf16 != room.is_bf16) {
      frame.launch(kernel::Channels{room, x});
    } else {
      return x;
    }
    return room;
  }

  const Product* product_;
  WeightMatrix weights_;
  BoundNorm norm_;
  const float* bias_;
};

}  // namespace

Step product_step(const Product& product, const WeightMatrix& weights, Constants& constants) {
  return ProductStep(product, weights, constants);
}

}  // namespace gloam::cuda
