#include <cmath>

#include "core/support.h"
#include "weights/quantize.h"
#include "weights/safetensors.h"

namespace gloam {
namespace {

double relative_error(int bits, const Matrix& weights) {
  const Grouping grouping = default_grouping(bits, weights.channels);
  std::vector<float> restored(weights.values.size());
  dequantize(quantize(weights.values, weights.channels, grouping), weights.channels, grouping, restored);
  double error = 0;
  double energy = 0;
  for (std::size_t i = 0; i < restored.size(); ++i) {
    error += std::pow(restored[i] - weights.values[i], 2);
    energy += std::pow(weights.values[i], 2);
  }
  return std::sqrt(error / energy);
}

// Rounding to steps of s leaves an error of s / sqrt(12). The largest of 128 normal values is rarely beyond 3.2, which
// gives 0.0073 for 127 steps. That of 32 is 2.35 on average, which gives 0.085 for 8: choosing the scale must beat
// that.
TEST(Quantize, ErrsNoMoreThanRoundingMust) {
  for (const Index columns : {256, 100}) {
    EXPECT_LT(relative_error(8, random_matrix(64, columns, 1)), 0.0073);
    EXPECT_LT(relative_error(4, random_matrix(64, columns, 1)), 0.085);
  }
}

TEST(Quantize, AGroupOfZerosStaysZero) {
  const Grouping grouping = default_grouping(4, 32);
  std::vector<float> values(32);
  dequantize(quantize(values, 32, grouping), 32, grouping, values);
  EXPECT_THAT(values, testing::Each(0));
}

class SafetensorsTest : public testing::Test {
 protected:
  std::vector<StoredTensor> read(const std::string& header, std::string_view data) {
    const Index length = std::ssize(header);
    write_file(path, fmt::format("{}{}{}", bytes_of(std::span(&length, 1)), header, data));
    return read_safetensors(path);
  }

  TemporaryFolder folder;
  fs::path path = folder.path() / "model.safetensors";
};

TEST_F(SafetensorsTest, WidensBothSixteenBitTypes) {
  const auto tensors = read(R"({"a":{"dtype":"BF16","shape":[1],"data_offsets":[0,2]},
                                "b":{"dtype":"F16","shape":[1],"data_offsets":[2,4]}})",
                            "\x40\x40\x80\xC1");
  EXPECT_THAT(weight_from(tensors.at(0)).read_all(), testing::ElementsAre(3));
  EXPECT_THAT(weight_from(tensors.at(1)).read_all(), testing::ElementsAre(-2.75));
}

TEST_F(SafetensorsTest, TrustsNoSizeOrOffset) {
  const auto reading = [&](std::string_view shape, std::string_view offsets) {
    return [=, this] {
      read(fmt::format(R"({{"a":{{"dtype":"F32","shape":{},"data_offsets":{}}}}})", shape, offsets), "1234");
    };
  };
  EXPECT_THAT(reading("[2]", "[0,8]"), fails_with("truncated"));
  EXPECT_THAT(reading("[2]", "[0,4]"), fails_with("but has 4 bytes"));
  EXPECT_THAT(reading("[1]", "[4,0]"), fails_with("data_offsets"));
  EXPECT_THAT(reading("[4294967296,4294967296]", "[0,0]"), fails_with("shape"));
}

TEST_F(SafetensorsTest, RecognisesAGitLfsPointer) {
  write_file(path, "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT([&] { read_safetensors(path); }, fails_with("git lfs pull"));
}

}  // namespace
}  // namespace gloam
