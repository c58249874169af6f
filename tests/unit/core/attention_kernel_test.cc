#include <cstring>

#include "backends/cpu/kernels/attention.h"
#include "base/memory.h"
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
  attend(layout, list, pages.data(), 0, Pages(layout.scratch_bytes()).data());
  return out;
}

TEST(AttentionKernel, MatchesPlainAttention) {
  for_each_instruction_set([] {
    for (const Precision precision : {Precision::kF32, Precision::kBf16}) {
      for (const auto [count, length, size] :
           {std::array<Index, 3>{1, 1, 2}, {3, 31, 20}, {9, 128, 64}, {13, 133, 33}, {64, 300, 128}}) {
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
