#include <cmath>
#include <random>

#include "backends/cpu/kernels/matmul.h"
#include "base/memory.h"
#include "core/instruction_sets.h"
#include "core/plain.h"
#include "core/support.h"

namespace gloam::cpu {
namespace {

// [rows, 32]
Matrix multiply_rows(const StripLayout& layout, const Matrix& x, const Pages& strip) {
  const Pages prepared(x.rows * layout.row_bytes());
  for (Index r = 0; r < x.rows; ++r) prepare_row(layout, x.row(r), prepared.data() + r * layout.row_bytes());
  Matrix sums(x.rows, kStripWidth);
  multiply(layout, prepared.data(), x.rows, strip.data(), 1, sums.values.data(), kStripWidth);
  return sums;
}

// `x` and `weights` hold exactly the values that the kernel multiplies, so only its F32 sums may differ.
void expect_products(const Matrix& sums, const Matrix& x, const Matrix& weights, double share = 1e-6) {
  const auto size = static_cast<std::size_t>(x.channels);
  for (Index r = 0; r < x.rows; ++r) {
    for (Index output = 0; output < weights.rows; ++output) {
      const std::span row(x.row(r), size);
      const std::span column(weights.row(output), size);
      const double magnitude = std::sqrt(plain::dot(row, row) * plain::dot(column, column));
      ASSERT_NEAR(sums.row(r)[output], plain::dot(row, column), share * magnitude) << r << ", " << output;
    }
  }
}

Matrix as_int8_rows(const Matrix& x, Index group) {
  Matrix out = x;
  for (Index r = 0; r < x.rows; ++r) {
    std::ranges::copy(plain::through_int8({x.row(r), x.row(r + 1)}, group), out.row(r));
  }
  return out;
}

TEST(MatmulKernel, FloatFormsMatchThePlainProduct) {
  for_each_instruction_set([] {
    for (const Precision precision : {Precision::kF32, Precision::kBf16}) {
      for (const auto [rows, inputs, outputs] : {std::array<Index, 3>{1, 1, 1},
                                                 {2, 33, 31},
                                                 {3, 7, 32},
                                                 {5, 130, 17},
                                                 {7, 64, 32},
                                                 {14, 257, 32},
                                                 {53, 96, 32}}) {
        const StripLayout layout = strip_layout(precision, inputs);
        Matrix x = random_matrix(rows, inputs, 1);
        Matrix weights = random_matrix(outputs, inputs, 2);
        const Pages strip(layout.strip_bytes());
        pack_strip(layout, weights.values, strip.data());
        if (precision == Precision::kBf16) {
          x.values = plain::through_bf16(x.values);  // Some instruction sets round inputs, and some do not.
          weights.values = plain::through_bf16(weights.values);
        }
        expect_products(multiply_rows(layout, x, strip), x, weights);
      }
    }
  });
}

TEST(MatmulKernel, IntegerFormsMatchThePlainProductOfTheirCodes) {
  for_each_instruction_set([] {
    for (const Grouping grouping : {Grouping{8, 256},
                                    {8, 128},
                                    {8, 64},
                                    {8, 16, true},
                                    {4, 32},
                                    {4, 64},
                                    {4, 128},
                                    {4, 16, true},
                                    {4, 128, true}}) {
      for (const auto [rows, inputs, outputs] : {std::array<Index, 3>{1, 1, 1},
                                                 {2, 129, 31},
                                                 {3, 64, 32},
                                                 {5, 200, 9},
                                                 {7, 384, 32},
                                                 {14, 97, 32},
                                                 {65, 384, 32},
                                                 {131, 200, 32},
                                                 {9, 4100, 32}}) {
        const StripLayout layout{grouping.bits == 4 ? Precision::kInt4 : Precision::kInt8, inputs, grouping};
        std::mt19937 random(inputs);
        QuantizedRows stored{layout.groups(), {}, plain::through_bf16(random_values(outputs * layout.groups(), 3))};
        for (Index i = 0; i < outputs * layout.depth(); ++i) stored.codes.push_back(random() % (1 << grouping.bits));
        for (Index i = 0; i < outputs * layout.groups(); ++i) stored.zeros.push_back(random() % (1 << grouping.bits));
        Matrix weights(outputs, inputs);
        dequantize(stored, inputs, grouping, weights.values);
        const Pages strip(layout.strip_bytes());
        pack_strip(layout, stored, strip.data());
        const Matrix x = random_matrix(rows, inputs, 4);
        expect_products(multiply_rows(layout, x, strip), as_int8_rows(x, grouping.group), weights);
      }
    }
  });
}

TEST(MatmulKernel, SpreadingIsTheHadamardTransform) {
  for_each_instruction_set([] {
    const std::vector<float> row = random_values(45, 9);
    std::vector<float> spread(64);
    spread_row(row.data(), 45, 0.5F, spread.data());
    for (unsigned i = 0; i < 64; ++i) {
      double expected = 0;
      for (unsigned k = i / 32 * 32; k < std::min(i / 32 * 32 + 32, 45U); ++k) {
        expected += (std::popcount(i & k & 31) % 2 == 0 ? 0.5 : -0.5) * row[k];
      }
      EXPECT_NEAR(spread[i], expected, 2e-6);
    }
  });
}

// Without VNNI, x86 multiplies in pairs that saturate. Weights at the ends of their range, with the signs of the
// inputs, come closest to that.
TEST(MatmulKernel, SpreadInputsDoNotSaturate) {
  for_each_instruction_set([] {
    const StripLayout layout = strip_layout(Precision::kInt8, 128);
    const Matrix x = random_matrix(7, 128, 14);
    Matrix spread(x.rows, 128);
    QuantizedRows stored{1, {}, std::vector<float>(x.rows, 1)};
    for (Index r = 0; r < x.rows; ++r) spread_row(x.row(r), 128, 1, spread.row(r));
    for (const float input : spread.values) stored.codes.push_back(input > 0 ? 255 : 0);
    Matrix weights(x.rows, 128);
    dequantize(stored, 128, layout.grouping, weights.values);
    const Pages strip(layout.strip_bytes());
    pack_strip(layout, stored, strip.data());

    const std::string_view set = instruction_set();
    const bool bounds_pairs =
        set == "SSE2" || set == "AVX2" || set == "AVX_VNNI" || set == "AVX3" || set == "AVX3_VNNI";
    spread.values = plain::through_int8(spread.values, 128, bounds_pairs);
    expect_products(multiply_rows(layout, x, strip), spread, weights);
  });
}

TEST(MatmulKernel, AnOutlierChannelDoesNotDrownTheRest) {
  for_each_instruction_set([] {
    const StripLayout layout = strip_layout(Precision::kInt8, 45);
    Matrix x(std::vector<float>(45, 1), 45);
    x.values[3] = 300;  // In 127 steps of this, the others would round to nothing.
    std::vector<float> weights(45, 1);
    weights[3] = 0;
    const Pages strip(layout.strip_bytes());
    pack_strip(layout, weights, strip.data());
    EXPECT_NEAR(multiply_rows(layout, x, strip).values[0], 44, 11);
  });
}

TEST(MatmulKernel, AFifthBitHalvesTheError) {
  for_each_instruction_set([] {
    const Matrix weights = random_matrix(kStripWidth - 1, 500, 12);
    const Matrix x = random_matrix(40, 500, 13);
    const auto error_with = [&](const StripLayout& layout) {
      const Pages strip(layout.strip_bytes());
      pack_strip(layout, weights.values, strip.data());
      const Matrix sums = multiply_rows(layout, x, strip);
      double squares = 0;
      for (Index r = 0; r < x.rows; ++r) {
        for (Index i = 0; i < weights.rows; ++i)
          squares += std::pow(sums.row(r)[i] - plain::dot({x.row(r), 500}, {weights.row(i), 500}), 2);
      }
      return std::sqrt(squares);
    };
    EXPECT_NEAR(error_with(five_bit_layout(500)) / error_with(strip_layout(Precision::kInt4, 500)), 0.5, 0.06);
  });
}

TEST(MatmulKernel, TwoTermsKeepInputsFinerThanBf16) {
  for_each_instruction_set([] {
    for (const Index inputs : {200, 2200}) {
      StripLayout layout = strip_layout(Grouping{4, 64}, inputs);
      layout.two_terms = true;
      Matrix weights = random_matrix(kStripWidth, inputs, 10);
      const QuantizedRows codes = quantize(weights.values, inputs, layout.grouping);
      dequantize(codes, inputs, layout.grouping, weights.values);
      const Pages strip(layout.strip_bytes());
      pack_strip(layout, codes, strip.data());
      Matrix x = random_matrix(7, inputs, 11);
      for (Index r = 0; r < x.rows; ++r) x.row(r)[70] = 50;
      // bf16 would err by some 1e-3 of the outlier alone, which is 7e-5 of the magnitude.
      expect_products(multiply_rows(layout, x, strip), x, weights, 2e-5);
    }
  });
}

TEST(MatmulKernel, ExtremeCodesDoNotSaturate) {
  for_each_instruction_set([] {
    for (const auto [bits, code] : {std::array{8, 0}, {8, 255}, {4, 0}, {4, 15}}) {
      const StripLayout layout{bits == 4 ? Precision::kInt4 : Precision::kInt8, 128, {bits, 128}};
      const Pages strip(layout.strip_bytes());
      pack_strip(layout, QuantizedRows{1, std::vector<std::uint8_t>(128, code), {1}}, strip.data());
      const Matrix x(std::vector<float>(128, -127), 128);
      EXPECT_EQ(multiply_rows(layout, x, strip).values[0], 128 * -127 * (code - layout.grouping.middle()));
    }
  });
}

TEST(MatmulKernel, ARowSumsTheSameAloneAndAmongOthers) {
  for_each_instruction_set([] {
    for (const Precision precision : {Precision::kInt4, Precision::kInt8, Precision::kBf16, Precision::kF32}) {
      for (const Index inputs : {200, 256}) {
        const StripLayout layout = strip_layout(precision, inputs);
        const Pages strip(layout.strip_bytes());
        pack_strip(layout, random_values(kStripWidth * inputs, 5), strip.data());
        const Matrix x = random_matrix(inputs == 200 ? 13 : 69, inputs, 6);
        const Matrix together = multiply_rows(layout, x, strip);
        for (Index r = 0; r < x.rows; ++r) {
          EXPECT_THAT(multiply_rows(layout, Matrix({x.row(r), x.row(r + 1)}, inputs), strip).values,
                      testing::ElementsAreArray(together.row(r), kStripWidth));
        }
      }
    }
  });
}

TEST(MatmulKernel, AnInputThatIsNotANumberShowsInTheResult) {
  for_each_instruction_set([] {
    const StripLayout layout = strip_layout(Precision::kInt8, 64);
    const Pages strip(layout.strip_bytes());
    pack_strip(layout, random_values(64, 7), strip.data());
    Matrix x = random_matrix(1, 64, 8);
    x.values[9] = NAN;
    EXPECT_TRUE(std::isnan(multiply_rows(layout, x, strip).values[0]));
  });
}

}  // namespace
}  // namespace gloam::cpu
