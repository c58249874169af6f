#include "backends/cpu/kernels/repack.h"

#include <random>
#include <set>

#include "backends/cpu/kernels/blocks.h"
#include "backends/cpu/kernels/dot_products.h"
#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/tuning.h"
#include "base/memory.h"
#include "core/instruction_sets.h"
#include "core/plain.h"
#include "core/support.h"

namespace gloam::cpu {
namespace {

constexpr Index kRows = 160;
constexpr Index kManyRows = 16;  // Of inputs: enough for Winograd's inner product.
constexpr Index kFirst = 128;

// A matrix as it is stored, and one of its strips.
struct Stored {
  // Any bytes will do, so each block is drawn until its values are of a usual size.
  template <class Draw>
  Stored(const Encoding& stored_as, Index rows, Draw draw)
      : encoding(stored_as),
        data(rows * encoding.row_bytes()),
        scales(random_values(rows * encoding.scales_per_row(), 1)),
        layout(streamed_layout(encoding, rows, std::nullopt)),
        strip(layout.strip_bytes()) {
    const auto [columns, size] = block_of(encoding.element);
    const Encoding one_block{encoding.element, columns, columns};
    std::vector<float> values(columns);
    const float one = 1;
    for (Index at = 0; at < std::ssize(data); at += size) {
      do {
        std::generate_n(&data[at], size, draw);
        decode_floats(one_block, {&data[at], reinterpret_cast<const std::byte*>(&one)}, 0, values);
      } while (!std::ranges::all_of(
          values, [](float value) { return value == 0 || (std::abs(value) > 1e-6F && std::abs(value) < 1e6F); }));
    }
    repack_strip(layout, encoding, bytes(), kFirst, rows, strip.data());
  }

  MatrixBytes bytes() const { return {data.data(), reinterpret_cast<const std::byte*>(scales.data())}; }

  Pages prepare(const Matrix& x) const {
    Pages prepared(x.rows * layout.row_bytes());
    for (Index r = 0; r < x.rows; ++r) prepare_row(layout, x.row(r), prepared.data() + r * layout.row_bytes());
    return prepared;
  }

  Matrix times(const Matrix& x) const {
    Matrix sums(x.rows, kStripWidth);
    multiply(layout, prepare(x).data(), x.rows, strip.data(), 1, sums.values.data(), kStripWidth);
    return sums;
  }

  // They are summed apart from the codes, so rounding follows their size even where the two cancel.
  double size_of_minimums(Index lane) const {
    const std::optional<Grouping> grouping = encoding.grouping();
    if (!grouping) return 0;
    const std::vector<float> offsets = decode_codes(encoding, bytes(), kFirst + lane, 1).offsets;
    return std::sqrt(plain::dot(offsets, offsets) * static_cast<double>(grouping->group));
  }

  // Each row must also give the same bits alone as among the others.
  void expect_plain_products(const Matrix& x, Index lanes) const {
    SCOPED_TRACE(fmt::format("element {}, {} columns", static_cast<int>(encoding.element), encoding.columns));
    const Matrix sums = times(x);
    Matrix weights(lanes, encoding.columns);
    decode_floats(encoding, bytes(), kFirst, weights.values);
    if (!layout.quantized()) weights.values = plain::through_bf16(weights.values);
    const float largest_code = layout.blocks != nullptr ? largest_input_code(layout.blocks->shape) : 127;
    const bool may_leave_room =
        tuning.has_spare_adders && std::set{Element::kQ2K, Element::kQ3K, Element::kQ4K}.contains(encoding.element);
    ASSERT_THAT(largest_code, testing::AnyOf(127, may_leave_room ? 120 : 127));
    for (Index r = 0; r < x.rows; ++r) {
      std::vector<float> input(x.row(r), x.row(r + 1));
      ASSERT_THAT(times(Matrix(input, x.channels)).values, testing::ElementsAreArray(sums.row(r), kStripWidth));
      if (layout.quantized()) input = plain::through_int8(input, layout.grouping.group, false, largest_code);
      for (Index lane = 0; lane < lanes; ++lane) {
        const std::span row(weights.row(lane), input.size());
        const double size = std::sqrt(plain::dot(row, row)) + size_of_minimums(lane);
        ASSERT_NEAR(sums.row(r)[lane], plain::dot(input, row), 1e-6 * std::sqrt(plain::dot(input, input)) * size);
      }
    }
  }

  Encoding encoding;
  std::vector<std::byte> data;
  std::vector<float> scales;
  StripLayout layout;
  Pages strip;
};

auto random_bytes() {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a test should repeat.
  return [random = std::mt19937(1)]() mutable {
    return static_cast<std::byte>(random());
  };  // NOLINT(bugprone-random-generator-seed)
}

Matrix random_inputs(Index rows, Index columns) {
  return {plain::through_bf16(random_values(rows * columns, 2)), columns};
}

TEST(Repack, FloatsAndColibrisFormsMultiplyAsTheirPlainDecodingDoes) {
  for_each_instruction_set([] {
    for (const Encoding encoding : {Encoding{Element::kF32, 48},
                                    {Element::kF16, 48},
                                    {Element::kBf16, 50},
                                    {Element::kBf16, 48},
                                    {Element::kFp8, 272, 128, 128},
                                    {Element::kFp8, 272, 272},
                                    {Element::kInt4, 192, 64},
                                    {Element::kInt4, 256, 256},
                                    {Element::kInt4, 70, 64},
                                    {Element::kInt4, 64, 16},
                                    {Element::kInt8, 192, 192}}) {
      auto draw = random_bytes();
      Stored(encoding, kRows, std::ref(draw)).expect_plain_products(random_inputs(2, encoding.columns), kStripWidth);
    }
  });
}

TEST(Repack, EveryBlockTypeMultipliesAsItsPlainDecodingDoes) {
  for (const BlockType& type : kBlockTypes) {
    const Index columns = type.shape.columns == 32 ? 288 : 512;
    for (const Index lanes : {kStripWidth, Index{5}}) {
      auto draw = random_bytes();
      const Stored stored({type.element, columns}, kFirst + lanes, std::ref(draw));
      EXPECT_EQ(stored.layout.strip_bytes(), kStripWidth * stored.encoding.row_bytes());
      for_each_instruction_set([&] {
        repack_strip(stored.layout, stored.encoding, stored.bytes(), kFirst, kFirst + lanes, stored.strip.data());
        for (const Index rows : lanes == 5 ? std::vector<Index>{2} : std::vector<Index>{15, kManyRows + 3})
          stored.expect_plain_products(random_inputs(rows, columns), lanes);
      });
    }
  }
}

TEST(Repack, DotProductsChangeNoBitOfWhatTheirSetGivesWithoutThem) {
  if (dot_products::in_use(8) == nullptr && dot_products::in_use(16) == nullptr) GTEST_SKIP() << "needs dot products";
  for (const BlockType& type : kBlockTypes) {
    auto draw = random_bytes();
    const Stored stored({type.element, 512}, kRows, std::ref(draw));
    const Matrix x = random_inputs(kManyRows + 1, 512);
    for_each_instruction_set([&] {
      const std::string_view set = instruction_set();
      if (!set.ends_with("_VNNI") && !set.ends_with("_DOTPROD")) return;
      const Matrix with = stored.times(x);
      dot_products::allow(false);
      EXPECT_NE(instruction_set(), set);
      EXPECT_EQ(stored.times(x).values, with.values) << type.name;
      dot_products::allow(true);
    });
  }
}

// Strips that are multiplied together take turns, and a row of two terms passes for two rows.
TEST(Repack, AStripOfBlocksSumsTheSameAloneAndAmongOthers) {
  constexpr Index kStrips = 11;
  constexpr Index kWidth = kStrips * kStripWidth;
  for (const Element element : {Element::kQ8_0, Element::kQ4K, Element::kQ6K, Element::kIq2Xs}) {
    auto draw = random_bytes();
    Stored stored({element, 512}, kWidth, std::ref(draw));
    StripLayout& layout = stored.layout;
    const Pages strips(kStrips * layout.strip_bytes());
    const auto strip_at = [&](Index column) { return strips.data() + column / kStripWidth * layout.strip_bytes(); };
    for (Index column = 0; column < kWidth; column += kStripWidth)
      repack_strip(layout, stored.encoding, stored.bytes(), column, kWidth, strip_at(column));
    for_each_instruction_set([&] {
      for (const auto [rows, two_terms] : {std::pair(1, false), {2, false}, {1, true}, {5, true}}) {
        layout.two_terms = two_terms;
        const Pages prepared = stored.prepare(random_inputs(rows, layout.inputs));
        Matrix alone(rows, kWidth);
        for (Index column = 0; column < kWidth; column += kStripWidth)
          multiply(layout, prepared.data(), rows, strip_at(column), 1, &alone.values[column], kWidth);
        Matrix together(std::vector<float>(rows * kWidth, 1), kWidth);
        multiply(layout, prepared.data(), rows, strips.data(), kStrips, together.values.data(), kWidth);
        EXPECT_EQ(together.values, alone.values) << block_type_of(element)->name << ", " << rows << " rows";
      }
    });
  }
}

TEST(Repack, ExtremeBlocksDoNotSaturate) {
  for (const BlockType& type : kBlockTypes) {
    for (const int common : {0x00, 0xFF}) {
      auto random = random_bytes();
      const auto draw = [&] { return random() < std::byte{16} ? random() : static_cast<std::byte>(common); };
      const Stored stored({type.element, 256}, kRows, draw);
      // The bits of a row's number give the signs of its quads.
      Matrix x(kManyRows, 256);
      for (Index r = 0; r < x.rows; ++r) {
        for (Index c = 0; c < x.channels; ++c) x.row(r)[c] = (r >> c / 4 % 4) % 2 == 0 ? 127 : -127;
      }
      for_each_instruction_set([&] { stored.expect_plain_products(x, kStripWidth); });
    }
  }
}

}  // namespace
}  // namespace gloam::cpu
