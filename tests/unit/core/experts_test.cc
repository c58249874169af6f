#include <random>

#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/repack.h"
#include "backends/experts/expert_cache.h"
#include "core/plain.h"
#include "core/support.h"

namespace gloam::cpu {
namespace {

// Any bytes are valid codes. Those that hold the exponent of a float are kept small.
std::vector<std::uint8_t> random_rows(const Encoding& encoding, Index rows) {
  std::mt19937 random(encoding.columns);
  std::vector<std::uint8_t> bytes(rows * encoding.row_bytes());
  const Index block = block_of(encoding.element).bytes;
  const bool has_inline_scales = block > 4;
  for (Index i = 0; i < std::ssize(bytes); ++i) {
    const Index at = i % block;
    const bool exponent = has_inline_scales && encoding.element != Element::kQ6K ? at == 1 || at == 3 : at == block - 1;
    bytes[i] = random() & (exponent && (block > 1 || encoding.element == Element::kFp8) ? 0xBF : 0xFF);
    if (exponent && block > 1) bytes[i] |= 0x30;
  }
  return bytes;
}

TEST(Repack, EveryStoredFormMultipliesAsItsPlainDecodingDoes) {
  for_each_instruction_set([] {
    for (const Encoding encoding : {Encoding{Element::kF32, 48},
                                    {Element::kF16, 48},
                                    {Element::kBf16, 50},
                                    {Element::kBf16, 48},
                                    {Element::kFp8, 272, 128},
                                    {Element::kInt4, 192, 64},
                                    {Element::kInt4, 256, 256},
                                    {Element::kInt4, 70, 64},
                                    {Element::kInt4, 64, 16},
                                    {Element::kInt8, 192, 192},
                                    {Element::kQ8_0, 96},
                                    {Element::kQ4_0, 96},
                                    {Element::kQ4_1, 96},
                                    {Element::kQ5_0, 96},
                                    {Element::kQ5_1, 96},
                                    {Element::kQ4K, 512},
                                    {Element::kQ5K, 512},
                                    {Element::kQ6K, 512}}) {
      SCOPED_TRACE(fmt::format("element {}, {} columns", static_cast<int>(encoding.element), encoding.columns));
      constexpr Index kRows = 160;
      constexpr Index kFirst = 128;
      const std::vector<std::uint8_t> data = random_rows(encoding, kRows);
      const std::vector<float> scales = random_values(kRows * encoding.scales_per_row(), 1);
      const MatrixBytes bytes{reinterpret_cast<const std::byte*>(data.data()),
                              reinterpret_cast<const std::byte*>(scales.data())};
      const StripLayout layout = streamed_layout(encoding, kRows, /*exact=*/false);
      const Pages strip(layout.strip_bytes());
      repack_strip(layout, encoding, bytes, kFirst, kRows, strip.data());

      std::vector<float> x = plain::through_bf16(random_values(encoding.columns, 2));
      const Pages prepared(layout.row_bytes());
      prepare_row(layout, x.data(), prepared.data());
      std::array<float, kStripWidth> sums{};
      multiply(layout, prepared.data(), 1, strip.data(), 1, sums.data(), kStripWidth);

      if (layout.quantized()) x = plain::through_int8(x, layout.grouping.group);
      std::vector<float> row(encoding.columns);
      for (Index lane = 0; lane < kStripWidth; ++lane) {
        decode_floats(encoding, bytes, kFirst + lane, row);
        if (!layout.quantized()) row = plain::through_bf16(row);
        ASSERT_NEAR(sums.at(lane), plain::dot(x, row), 1e-6 * std::sqrt(plain::dot(x, x) * plain::dot(row, row)));
      }
    }
  });
}

// Eight experts, whose bytes are their ids, and room for three.
class ExpertCacheTest : public testing::Test {
 protected:
  static constexpr Index kMatrixBytes = 1'000'001;

  ExpertCacheTest() {
    std::string content;
    for (char id = 0; id < 8; ++id) content.append(3 * kMatrixBytes, id);
    write_file(path, content);
    const auto file = std::make_shared<const StoredFile>(path);
    for (Index index = 0; index < 24; ++index)
      experts.at(index / 3).at(index % 3).data = {file, index * kMatrixBytes, kMatrixBytes};
    // The process may grow before the limit measures it, so the limit is loose, and ballast makes the room exact.
    const Index room = 7 * ExpertCache::room_for(experts[0]) / 2;
    limit.emplace(memory_outside_pages() + 2 * room);
    ballast = Pages(memory_room() - room);
  }

  // Returns the hits.
  Index use(const std::vector<int>& ids, const std::vector<const Expert*>& guesses = {}) {
    const Index before = cache.traffic().hits;
    std::vector<ExpertCache::Use> uses;
    uses.reserve(ids.size());
    for (const int id : ids) uses.push_back({&experts.at(id), 1});
    cache.begin(uses, guesses);
    for (const int id : ids) {
      for (const MatrixBytes matrix : cache.get(experts.at(id), watcher)) {
        EXPECT_EQ(std::count(matrix.data, matrix.data + kMatrixBytes, std::byte(id)), kMatrixBytes);
      }
      cache.finish(experts.at(id));
    }
    return cache.traffic().hits - before;
  }

  TemporaryFolder folder;
  fs::path path = folder.path() / "experts";
  std::array<Expert, 8> experts;
  std::optional<MemoryLimit> limit;
  Pages ballast;
  ExpertCache cache;
  Watcher watcher;
};

TEST_F(ExpertCacheTest, AScanDoesNotDisplaceWhatIsUsedOften) {
  for (int turn = 0; turn < 3; ++turn) use({6, 7});
  for (int id = 0; id < 6; ++id) EXPECT_EQ(use({id}), 0);
  EXPECT_EQ(use({6, 7}), 2);
}

TEST_F(ExpertCacheTest, ALayerMayNeedMoreThanFits) {
  use({5, 6, 7});
  EXPECT_EQ(use({0, 1, 2, 3, 4, 5, 6, 7}, {&experts[1], &experts[2]}), 3);
}

TEST_F(ExpertCacheTest, ARightGuessIsNotReadAgain) {
  use({0}, {&experts[1]});
  use({1});
  EXPECT_LT(cache.traffic().bytes_read, 6.1 * kMatrixBytes);
}

TEST_F(ExpertCacheTest, OtherWorkTakesItsMemoryBack) {
  use({0, 1, 2});
  const Pages other(2 * ExpertCache::room_for(experts[0]));
  EXPECT_EQ(use({0, 1, 2}), 1);
}

TEST_F(ExpertCacheTest, AReadErrorNamesTheFileAndIsNotCached) {
  fs::resize_file(path, 22 * kMatrixBytes);
  for (int turn = 0; turn < 2; ++turn) EXPECT_THAT([&] { use({7}); }, fails_with(path));
  use({6});
}

}  // namespace
}  // namespace gloam::cpu
