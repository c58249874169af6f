#include <cmath>

#include "backends/cpu/kernels/rows.h"
#include "core/instruction_sets.h"
#include "core/plain.h"
#include "core/support.h"

namespace gloam::cpu {
namespace {

constexpr std::array<Index, 7> kAwkwardSizes = {1, 3, 15, 16, 17, 63, 130};

TEST(RowKernels, EpilogueMatchesItsFormula) {
  for_each_instruction_set([] {
    for (const Activation activation : {Activation::kNone, Activation::kGelu, Activation::kGeluTanh, Activation::kSilu,
                                        Activation::kRelu, Activation::kElu, Activation::kMish, Activation::kTanh}) {
      for (const Index size : kAwkwardSizes) {
        std::vector<float> x = random_values(size, 1, 4);
        x.front() = -300;
        x.back() = 300;
        const std::vector<float> bias = random_values(size, 2);
        const std::vector<float> multiplier = random_values(size, 3);
        const std::vector<float> addend = random_values(size, 4);
        std::vector<float> out(size);
        finish(x.data(), size, {bias.data(), activation, multiplier.data(), addend.data()}, out.data());
        for (Index i = 0; i < size; ++i) {
          const double expected = plain::activate(activation, x[i] + bias[i]) * multiplier[i] + addend[i];
          EXPECT_NEAR(out[i], expected, 2e-6 * (1 + std::abs(expected)));
        }
      }
    }
  });
}

TEST(RowKernels, NormsMatchTheirFormulas) {
  for_each_instruction_set([] {
    for (const bool centred : {false, true}) {
      for (const Index size : kAwkwardSizes) {
        std::vector<float> x = random_values(size, 5);
        for (float& value : x) value += 10;
        const std::vector<float> gain = random_values(size, 6);
        const std::vector<float> bias = random_values(size, 7);
        std::vector<float> out(size);
        normalize(x.data(), size, gain.data(), centred ? bias.data() : nullptr, 1e-2F, centred, out.data());
        const plain::Row expected = plain::normalize(x, gain, 1e-2, centred);
        for (Index i = 0; i < size; ++i) EXPECT_NEAR(out[i], expected[i] + (centred ? bias[i] : 0), 1e-5);
      }
    }
  });
}

TEST(RowKernels, ModulationMatchesItsFormula) {
  for_each_instruction_set([] {
    for (const Index size : kAwkwardSizes) {
      const std::vector<float> x = random_values(size, 5);
      const std::vector<float> scale = random_values(size, 6);
      const std::vector<float> shift = random_values(size, 7);
      std::vector<float> out(size);
      modulate(x.data(), size, scale.data(), shift.data(), 1e-2F, out.data());
      const plain::Row normed = plain::normalize(x, std::vector<float>(size, 1), 1e-2, /*centred=*/true);
      for (Index i = 0; i < size; ++i) EXPECT_NEAR(out[i], normed[i] * (1 + scale[i]) + shift[i], 1e-5);
    }
  });
}

TEST(RowKernels, TheVocodersActivationsMatchTheirFormulas) {
  for_each_instruction_set([] {
    for (const Index size : kAwkwardSizes) {
      const std::vector<float> x = random_values(size, 8, 4);
      std::vector<float> alpha = random_values(size, 9);
      for (float& value : alpha) value = std::abs(value) + 0.1F;
      std::vector<float> out(size);
      scale_by_sign(x.data(), size, 2, 0.25F, out.data());
      for (Index i = 0; i < size; ++i) EXPECT_EQ(out[i], x[i] * (x[i] > 0 ? 2 : 0.25F));
      add_squared_sine(x.data(), size, alpha.data(), out.data());
      for (Index i = 0; i < size; ++i)
        EXPECT_NEAR(out[i], x[i] + std::pow(std::sin(double{alpha[i]} * x[i]), 2) / alpha[i], 1e-5);
    }
  });
}

TEST(RowKernels, RotationMatchesItsFormula) {
  for_each_instruction_set([] {
    for (const Pairing pairing : {Pairing::kHalves, Pairing::kAdjacent}) {
      for (const Index pairs : kAwkwardSizes) {
        const Index size = 2 * pairs + pairs % 5;
        const Matrix x = random_matrix(3, size, 8);
        const std::vector<float> angles = random_values(2 * pairs, 9);
        Matrix out(3, size);
        rotate(x.row(0), 3, size, angles.data(), pairs, pairing, out.row(0));
        for (Index head = 0; head < 3; ++head) {
          const plain::Row expected = plain::rotate({x.row(head), x.row(head + 1)}, angles, pairing);
          for (Index i = 0; i < size; ++i) EXPECT_NEAR(out.row(head)[i], expected[i], 2e-6);
        }
      }
    }
  });
}

}  // namespace
}  // namespace gloam::cpu
