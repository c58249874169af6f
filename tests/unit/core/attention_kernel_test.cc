#include <cstring>

#include "backends/cpu/kernels/attention.h"
#include "base/memory.h"
#include "core/instruction_sets.h"
#include "core/plain.h"
#include "core/support.h"

namespace gloam::cpu {
namespace {

// The last query sees every key, and each one before it sees one fewer. Keys are stored `step` at a time.
Matrix attend_causally(const BlockLayout& layout, const Matrix& queries, const Matrix& keys, const Matrix& values,
                       Index step) {
  const Pages memory(ceil_div(keys.rows, kBlockKeys) * layout.block_bytes());
  std::memset(memory.data(), 0xFF, memory.size());  // A reused page may hold anything, even NaN.
  std::vector<std::byte*> pages;
  for (Index key = 0, count = 0; key < keys.rows; key += count) {
    if (key % kBlockKeys == 0) pages.push_back(memory.data() + std::ssize(pages) * layout.block_bytes());
    count = std::min({step, keys.rows - key, kBlockKeys - key % kBlockKeys});
    store_keys(layout, keys.row(key), values.row(key), keys.channels, key % kBlockKeys, count, pages.back());
  }
  Matrix out(queries.rows, queries.channels);
  std::vector<Query> list;
  list.reserve(queries.rows);
  for (Index q = 0; q < queries.rows; ++q)
    list.push_back({queries.row(q), out.row(q), keys.rows - queries.rows + q + 1});
  attend(layout, list, pages.data(), 0, Pages(scratch_bytes(layout)).data());
  return out;
}

TEST(AttentionKernel, MatchesPlainAttention) {
  for_each_instruction_set([] {
    for (const Precision precision : {Precision::kF32, Precision::kBf16}) {
      for (const auto [count, length, size] : {std::array<Index, 3>{1, 1, 2},
                                               {3, 31, 20},
                                               {9, 128, 64},
                                               {13, 133, 33},
                                               {64, 300, 128},
                                               {kMaxQueries, 200, 32}}) {
        // In bf16 already, so that what is left to round is the softmax's weights, each by at most 2^-9.
        const Matrix queries(plain::through_bf16(random_values(count * size, 1, 3)), size);
        const Matrix keys(plain::through_bf16(random_values(length * size, 2)), size);
        const Matrix values(plain::through_bf16(random_values(length * size, 3)), size);
        const Matrix out = attend_causally({precision, size}, queries, keys, values, kBlockKeys);
        for (Index q = 0; q < count; ++q) {
          EXPECT_THAT(std::vector<double>(out.row(q), out.row(q + 1)),
                      testing::Pointwise(
                          testing::DoubleNear(precision == Precision::kF32 ? 1e-5 : 1e-2),
                          plain::attend({queries.row(q), queries.row(q + 1)}, keys, values, length - count + q + 1)));
        }
      }
    }
  });
}

TEST(AttentionKernel, AQueryDoesNotDependOnItsCompanyOrOnHowKeysArrived) {
  for_each_instruction_set([] {
    for (const Precision precision : {Precision::kF32, Precision::kBf16}) {
      const BlockLayout layout{precision, 24};
      const Matrix queries = random_matrix(20, 24, 4);
      const Matrix keys = random_matrix(140, 24, 5);
      const Matrix values = random_matrix(140, 24, 6);
      const Matrix together = attend_causally(layout, queries, keys, values, kBlockKeys);
      for (Index q = 0; q < queries.rows; ++q) {
        const auto seen = [&](const Matrix& all) { return Matrix({all.row(0), all.row(121 + q)}, 24); };
        const Matrix query({queries.row(q), queries.row(q + 1)}, 24);
        EXPECT_THAT(attend_causally(layout, query, seen(keys), seen(values), 3).values,
                    testing::ElementsAreArray(together.row(q), 24));
      }
    }
  });
}

TEST(AttentionKernel, FixedPointIsAsCloseAsBf16ThoughKeysAndValuesDifferInSize) {
  for_each_instruction_set([] {
    for (const auto [length, size] : {std::array<Index, 2>{7, 32}, {128, 64}, {301, 64}}) {
      const Matrix queries(plain::through_bf16(random_values(7 * size, 1, 3)), size);
      Matrix keys(plain::through_bf16(random_values(length * size, 2)), size);
      Matrix values(plain::through_bf16(random_values(length * size, 3)), size);
      for (Index i = 0; i < length * size; ++i) {
        keys.values[i] = std::ldexp(keys.values[i], static_cast<int>(-(i / size % 5)));
        values.values[i] = i / size == 3 ? 0 : std::ldexp(values.values[i], static_cast<int>(-(i / size % 7)));
      }
      const BlockLayout layout = fixed_where_faster({Precision::kBf16, size});
      const Matrix out = attend_causally(layout, queries, keys, values, kBlockKeys);
      EXPECT_EQ(attend_causally(layout, queries, keys, values, 3).values, out.values);
      for (Index q = 0; q < queries.rows; ++q) {
        EXPECT_THAT(
            std::vector<double>(out.row(q), out.row(q + 1)),
            testing::Pointwise(testing::DoubleNear(layout.is_fixed ? 1e-3 : 1e-2),
                               plain::attend({queries.row(q), queries.row(q + 1)}, keys, values, length - 6 + q)));
      }
    }
  });
}

// Of what the queries gather, over its size.
double relative_error(const Matrix& out, const Matrix& queries, const Matrix& keys, const Matrix& values) {
  double errors = 0;
  double sizes = 0;
  for (Index q = 0; q < queries.rows; ++q) {
    const plain::Row expected =
        plain::attend({queries.row(q), queries.row(q + 1)}, keys, values, keys.rows - queries.rows + q + 1);
    for (Index c = 0; c < out.channels; ++c) {
      errors += std::pow(out.row(q)[c] - expected[c], 2);
      sizes += std::pow(expected[c], 2);
    }
  }
  return std::sqrt(errors / sizes);
}

// Queries, keys, weights and values are each rounded by about 0.6%, and the scores here are of the order of one.
constexpr double kInt8Error = 0.02;

TEST(AttentionKernel, Int8IsWithinItsRoundingInAnyCompany) {
  for_each_instruction_set([] {
    for (const auto [count, length, size] :
         {std::array<Index, 3>{1, 1, 32}, {7, 7, 32}, {9, 128, 64}, {64, 130, 96}, {13, 301, 256}}) {
      const Matrix queries = random_matrix(count, size, 1);
      const Matrix keys = random_matrix(length, size, 2);
      const Matrix values = random_matrix(length, size, 3);
      const BlockLayout layout = int8_where_faster({Precision::kBf16, size});
      const Matrix out = attend_causally(layout, queries, keys, values, kBlockKeys);
      EXPECT_LT(relative_error(out, queries, keys, values), kInt8Error);
      const Matrix last({queries.row(count - 1), queries.row(count)}, size);
      EXPECT_THAT(attend_causally(layout, last, keys, values, kBlockKeys).values,
                  testing::ElementsAreArray(out.row(count - 1), size));
    }
  });
}

TEST(AttentionKernel, Int8KeepsSmallChannelsBesideLargeOnes) {
  Matrix queries = random_matrix(9, 64, 1);
  Matrix keys = random_matrix(300, 64, 2);
  const Matrix values = random_matrix(300, 64, 3);
  Matrix uneven = values;
  for (Index q = 0; q < queries.rows; ++q) queries.row(q)[5] /= 10;
  for (Index key = 0; key < keys.rows; ++key) {
    keys.row(key)[5] *= 10;
    uneven.row(key)[7] *= 16;
  }
  for_each_instruction_set([&] {
    Matrix out = attend_causally(int8_where_faster({Precision::kBf16, 64}), queries, keys, uneven, kBlockKeys);
    for (Index q = 0; q < queries.rows; ++q) out.row(q)[7] /= 16;
    EXPECT_LT(relative_error(out, queries, keys, values), kInt8Error);
  });
}

TEST(AttentionKernel, Int8GivesTheValueOfAKeyThatScoresFarAboveTheRest) {
  const Matrix values = random_matrix(300, 64, 3);
  for_each_instruction_set([&] {
    for (const float length : {5.0F, 40.0F, 1000.0F}) {
      Matrix keys = random_matrix(300, 64, 2);
      const Matrix query(random_values(64, 1, length), 64);
      std::ranges::transform(query.values, keys.row(170), [](float value) { return 10 * value; });
      const Matrix out = attend_causally(int8_where_faster({Precision::kBf16, 64}), query, keys, values, kBlockKeys);
      EXPECT_THAT(out.values,
                  testing::Pointwise(testing::FloatNear(kInt8Error), std::vector(values.row(170), values.row(171))));
    }
  });
}

TEST(AttentionKernel, Int8TakesZerosAndPassesOnWhatIsNoNumber) {
  for_each_instruction_set([] {
    const BlockLayout layout = int8_where_faster({Precision::kBf16, 32});
    const Matrix query(1, 32);
    const Matrix keys(40, 32);
    Matrix values(40, 32);
    EXPECT_THAT(attend_causally(layout, query, keys, values, kBlockKeys).values, testing::Each(0));
    values.row(17)[3] = NAN;
    EXPECT_THAT(attend_causally(layout, query, keys, values, kBlockKeys).values[3], testing::IsNan());
  });
}

// The keys are strewn over three pages, and gathered from there. The last query sees all, and each before it one fewer.
Matrix attend_to_strewn(const BlockLayout& layout, const Matrix& queries, const Matrix& keys) {
  const Pages memory(3 * layout.page_of_rows_bytes());
  const std::array pages = {memory.data(), memory.data() + memory.size() / 3, memory.data() + memory.size() / 3 * 2};
  std::vector<float> positions(keys.rows);
  for (Index key = 0; key < keys.rows; ++key) {
    const Index position = key * 7 % (3 * kBlockKeys);
    positions[key] = static_cast<float>(position);
    store_key_row(layout, keys.row(key), position % kBlockKeys, pages.at(position / kBlockKeys));
  }
  Matrix out(queries.rows, layout.value_size);
  std::vector<Query> list(queries.rows);
  for (Index q = 0; q < queries.rows; ++q) list[q] = {queries.row(q), out.row(q), keys.rows - queries.rows + q + 1};
  attend_gathered(layout, list, pages.data(), positions.data(), Pages(scratch_bytes(layout)).data());
  return out;
}

void expect_plain_attention_when_gathered(Index value_size, Matrix queries, Matrix keys) {
  queries.values = plain::through_bf16(queries.values);
  keys.values = plain::through_bf16(keys.values);
  for_each_instruction_set([&] {
    for (const Precision precision : {Precision::kF32, Precision::kBf16}) {
      const BlockLayout layout = fixed_where_faster({precision, keys.channels, value_size});
      const Matrix out = attend_to_strewn(layout, queries, keys);
      for (Index q = 0; q < queries.rows; ++q) {
        const Index visible = keys.rows - queries.rows + q + 1;
        const Matrix query({queries.row(q), queries.row(q + 1)}, keys.channels);
        plain::Row expected = plain::attend(query.values, keys, keys, visible);
        expected.resize(value_size);
        EXPECT_THAT(std::vector<double>(out.row(q), out.row(q + 1)),
                    testing::Pointwise(testing::DoubleNear(precision == Precision::kF32 ? 1e-5 : 1e-2), expected));
        EXPECT_THAT(attend_to_strewn(layout, query, Matrix({keys.row(0), keys.row(visible)}, keys.channels)).values,
                    testing::ElementsAreArray(out.row(q), value_size));
      }
    }
  });
}

TEST(AttentionKernel, GatheredRowsMatchPlainAttentionInAnyCompany) {
  expect_plain_attention_when_gathered(40, random_matrix(5, 46, 10), random_matrix(141, 46, 9));
  expect_plain_attention_when_gathered(64, random_matrix(13, 72, 10), random_matrix(261, 72, 9));
  expect_plain_attention_when_gathered(120, random_matrix(44, 136, 10), random_matrix(150, 136, 9));
}

TEST(AttentionKernel, LargeRotatedChannelsDoNotDrownTheLatents) {
  Matrix queries(random_values(7 * 576, 1, 3), 576);
  Matrix keys = random_matrix(131, 576, 2);
  for (Index c = 512; c < 576; ++c) {
    for (Index q = 0; q < queries.rows; ++q) queries.row(q)[c] /= 1000;
    for (Index key = 0; key < keys.rows; ++key) keys.row(key)[c] *= 1000;
  }
  expect_plain_attention_when_gathered(512, queries, keys);
}

TEST(AttentionKernel, LatentsOfOneChannelOrOfNoneDoNotOverflow) {
  Matrix queries(2, 72);
  Matrix keys(200, 72);
  queries.row(0)[3] = 50;
  for (Index key = 1; key < keys.rows; ++key) keys.row(key)[3] = 1;
  expect_plain_attention_when_gathered(64, queries, keys);
}

TEST(AttentionKernel, IndexScoresMatchTheirFormula) {
  for_each_instruction_set([] {
    for (const Precision precision : {Precision::kF32, Precision::kBf16}) {
      const BlockLayout layout{precision, 22, 0};
      const Matrix keys(plain::through_bf16(random_values(150 * 22, 11)), 22);
      const Pages memory(2 * layout.block_bytes());
      const std::array pages = {memory.data(), memory.data() + layout.block_bytes()};
      for (Index key = 0; key < keys.rows; ++key)
        store_keys(layout, keys.row(key), nullptr, 0, key % kBlockKeys, 1, pages.at(key / kBlockKeys));
      const Matrix queries(plain::through_bf16(random_values(9 * 22, 12)), 22);
      const std::vector<float> weights = random_values(9, 13);
      std::vector<float> scores(160);
      score_keys(layout, queries.row(0), weights, pages.data(), keys.rows, scores.data(),
                 Pages(9 * layout.channels() * 4).data());
      for (Index key = 0; key < keys.rows; ++key) {
        double sum = 0;
        for (Index head = 0; head < 9; ++head)
          sum += weights[head] * std::max(0.0, plain::dot({queries.row(head), 22}, {keys.row(key), 22}));
        EXPECT_NEAR(scores[key], sum / std::sqrt(9 * 22), 1e-5);
      }
    }
  });
}

TEST(AttentionKernel, HugeScoresDoNotOverflow) {
  for_each_instruction_set([] {
    Matrix keys = random_matrix(200, 8, 7);
    std::fill_n(keys.row(150), 8, 1e4F);
    const Matrix values = random_matrix(200, 8, 8);
    EXPECT_THAT(attend_causally({Precision::kF32, 8}, Matrix(std::vector<float>(8, 1), 8), keys, values, 1).values,
                testing::Pointwise(testing::FloatNear(1e-6), std::vector(values.row(150), values.row(151))));
  });
}

}  // namespace
}  // namespace gloam::cpu
