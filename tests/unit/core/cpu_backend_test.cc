#include <atomic>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/attention.h"
#include "core/plain.h"
#include "core/support.h"
#include "graph/record.h"

namespace gloam::cpu {
namespace {

constexpr Index kWidth = 40;
constexpr std::array kPrecisions = {Precision::kInt4, Precision::kInt8, Precision::kBf16, Precision::kF32};

// One Llama layer. A named value must exist in memory, so naming them all keeps every operation apart.
Graph decoder_layer(bool fusable = true) {
  Graph graph("layer");
  const auto step = [&](Value x) { return fusable ? x : named(x, fmt::format("value {}", x.id)); };
  const auto project = [&](Value x, const std::string& name, Index outputs) {
    return step(linear(x, random_weight(name, outputs, x.channels()), random_weight(name + ".bias", 1, outputs)));
  };
  Value x = graph.input("x", "tokens", kWidth);
  const Value angles = rotary_angles(x, {1, 0.1F, 0.01F});
  const Value normed = rms_norm(x, random_weight("gain", 1, kWidth), 1e-5F);
  const Value queries = project(normed, "q", 48);
  const Value keys = project(normed, "k", 24);
  const Value values = project(normed, "v", 24);
  const Value mixed = attention(rope(queries, angles, 12, Pairing::kHalves), rope(keys, angles, 12, Pairing::kHalves),
                                values, 12, CacheMode::kCausal);
  x = step(x + project(mixed, "o", kWidth));
  const Value gate = project(x, "gate", 70);
  const Value up = project(x, "up", 70);
  graph.output("y", chosen_rows(x + project(step(step(activate(gate, Activation::kSilu)) * up), "down", kWidth)));
  return graph;
}

class Runner {
 public:
  Runner(Graph graph, Precision precision, int threads = 1, const WeightSource& source = {})
      : graph_(std::move(graph)),
        pool_(threads),
        backend_(make_backend(pool_)),
        program_(backend_->compile(
            {.facts = {graph_.name()}, .graph = &graph_, .precision = precision, .source = source}, watcher)) {}

  Program& program() { return *program_; }

  // The outputs for the rows of x from the cache's length up to `end`.
  std::vector<float> extend(KvCache& cache, const Matrix& x, Index end) {
    const Sequence sequence{
        {Feed(x.row(cache.length()), end - cache.length(), x.channels)}, &cache, end - cache.length()};
    program_->run({&sequence, 1}, watcher);
    return output(0);
  }
  std::vector<float> whole(const Matrix& x) { return extend(*program_->new_cache(), x, x.rows); }
  std::vector<float> output(Index sequence) {
    const std::span<float> values = program_->output(sequence).values;
    return {values.begin(), values.end()};
  }

  RecordingWatcher watcher;

 private:
  Graph graph_;
  ThreadPool pool_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Program> program_;
};

TEST(CpuBackend, FusionAndThreadsChangeNoBit) {
  const Matrix x = random_matrix(300, kWidth, 1);
  for (const Precision precision : kPrecisions) {
    EXPECT_EQ(Runner(decoder_layer(), precision, 3).whole(x), Runner(decoder_layer(false), precision, 1).whole(x));
  }
}

TEST(CpuBackend, ChunkingAndTrimmingChangeNoBit) {
  const Matrix x = random_matrix(200, kWidth, 2);
  const Matrix abandoned = random_matrix(200, kWidth, 3);
  for (const Precision precision : kPrecisions) {
    Runner runner(decoder_layer(), precision, 2);
    const auto cache = runner.program().new_cache();
    std::vector<float> chunked;
    for (const Index end : {1, 2, 77, 127, 128, 129, 200}) {
      const Index start = cache->length();
      runner.extend(*cache, abandoned, 200);
      cache->trim(start);
      std::ranges::copy(runner.extend(*cache, x, end), std::back_inserter(chunked));
    }
    EXPECT_EQ(chunked, runner.whole(x));
  }
}

TEST(CpuBackend, SharingOutALongContextChangesNoBit) {
  constexpr Index kRows = 9 * kSpanKeys + 2;
  const Matrix tokens = random_matrix(kRows, 16, 2);
  for (const bool is_latent : {false, true}) {
    Graph graph("attention");
    const Value x = graph.input("x", "tokens", 16);
    const Value queries = linear(x, random_weight("q", 32, 16));
    graph.output("y", is_latent ? latent_attention(queries, queries, x, x, {}, 0.2F)
                                : attention(queries, x, x, 16, CacheMode::kCausal));
    Runner runner(graph, Precision::kBf16, 3);
    const auto cache = runner.program().new_cache();
    const std::vector<float> whole = runner.extend(*cache, tokens, kRows);
    for (const Index rows : {1, 5}) {
      cache->trim(kRows - rows);
      EXPECT_EQ(runner.extend(*cache, tokens, kRows), std::vector(whole.end() - rows * 32, whole.end()));
    }
  }
}

TEST(CpuBackend, ForksGoTheirOwnWays) {
  const Matrix x = random_matrix(300, kWidth, 2);
  const Matrix other = random_matrix(300, kWidth, 3);
  Runner runner(decoder_layer(), Precision::kInt8, 2);
  const std::vector<float> expected = runner.whole(x);
  for (const Index length : {0, 1, 127, 128, 129, 256, 290}) {
    auto source = runner.program().new_cache();
    runner.extend(*source, x, 290);
    const auto kept = source->fork(length);
    runner.extend(*source->fork(length), other, 300);
    EXPECT_THAT(runner.extend(*source, x, 300), testing::ElementsAreArray(&expected[290 * kWidth], 10 * kWidth));
    source->trim(3);
    runner.extend(*source, other, 300);
    source.reset();
    runner.whole(other);
    EXPECT_EQ(runner.extend(*kept, x, 300), std::vector(expected.begin() + length * kWidth, expected.end()));
  }
}

TEST(CpuBackend, AForkKeepsTheKeysOfCrossAttention) {
  Graph graph("decoder");
  const Value x = graph.input("x", "tokens", 16);
  const Value states = graph.input("states", "states", 16);
  graph.output("y", attention(attention(x, x, x, 8, CacheMode::kCausal), states, states, 8, CacheMode::kWriteOnce));
  const Matrix tokens = random_matrix(9, 16, 1);
  const Matrix heard = random_matrix(150, 16, 2);
  Runner runner(graph, Precision::kF32);
  auto source = runner.program().new_cache();
  run_once(runner.program(), {{Feed(tokens).slice(0, 5), Feed(heard)}, source.get()}, runner.watcher);
  const auto forked = source->fork(5);
  const std::vector<float> expected = runner.extend(*source, tokens, 9);
  source.reset();
  EXPECT_EQ(runner.extend(*forked, tokens, 9), expected);
}

TEST(CpuBackend, OtherSequencesChangeNoBit) {
  const std::array inputs = {random_matrix(1, kWidth, 4), random_matrix(131, kWidth, 5), random_matrix(9, kWidth, 6)};
  for (const Precision precision : kPrecisions) {
    Runner runner(decoder_layer(), precision, 2);
    std::vector<std::unique_ptr<KvCache>> caches;
    std::vector<Sequence> batch;
    batch.reserve(inputs.size());
    for (const Matrix& x : inputs)
      batch.push_back({{Feed(x)}, caches.emplace_back(runner.program().new_cache()).get(), x.rows});
    runner.program().run(batch, runner.watcher);
    const std::array together = {runner.output(0), runner.output(1), runner.output(2)};
    for (std::size_t i = 0; i < inputs.size(); ++i) EXPECT_EQ(together.at(i), runner.whole(inputs.at(i)));
  }
}

TEST(CpuBackend, ACancelledRunLeavesItsCacheAsItWas) {
  const Matrix x = random_matrix(20, kWidth, 7);
  Runner runner(decoder_layer(), Precision::kInt8);
  const auto cache = runner.program().new_cache();
  runner.extend(*cache, x, 10);
  runner.watcher.polls_left = 7;  // Past the attention.
  EXPECT_THROW(runner.extend(*cache, random_matrix(20, kWidth, 8), 20), Cancelled);
  EXPECT_EQ(cache->length(), 10);
  const std::vector<float> expected = runner.whole(x);
  EXPECT_THAT(runner.extend(*cache, x, 20), testing::ElementsAreArray(&expected[10 * kWidth], 10 * kWidth));
}

TEST(CpuBackend, AConvolutionPadsEachSequenceWithZeros) {
  Graph graph("conv");
  const Weight weight = random_weight("w", 5, 9);
  graph.output("y", conv(graph.input("x", "frames", 3), {{weight}, /*taps=*/3, /*stride=*/2}));
  const std::array inputs = {random_matrix(5, 3, 9), random_matrix(4, 3, 10)};
  Runner runner(graph, Precision::kF32);
  runner.program().run(std::array{Sequence{{Feed(inputs[0])}}, Sequence{{Feed(inputs[1])}}}, runner.watcher);
  const Matrix weights(weight.read_all(), 9);
  for (const Index sequence : {0, 1}) {
    Matrix padded(inputs.at(sequence).rows + 2, 3);
    std::ranges::copy(inputs.at(sequence).values, padded.row(1));
    const Matrix out(runner.output(sequence), 5);
    ASSERT_EQ(out.rows, sequence == 0 ? 3 : 2);
    for (Index r = 0; r < out.rows; ++r) {
      for (Index c = 0; c < 5; ++c)
        EXPECT_NEAR(out.row(r)[c], plain::dot({padded.row(2 * r), 9}, {weights.row(c), 9}), 1e-6);
    }
  }
}

TEST(CpuBackend, PackedWeightsAreReadOnceForEachStamp) {
  const TemporaryFolder folder;
  std::atomic<int> reads = 0;
  const Weight stored = random_weight("w", 8, kWidth);
  Weight counted = stored;
  counted.read = [&](Index first, std::span<float> out) {
    ++reads;
    stored.read(first, out);
  };
  Graph graph("linear");
  graph.output("y", linear(graph.input("x", "rows", kWidth), counted));
  const Matrix x = random_matrix(2, kWidth, 11);
  const auto start = [&](const char* stamp) {
    return Runner(graph, Precision::kInt8, 1, {folder.path(), "model", stamp}).whole(x);
  };

  const std::vector<float> first = start("old");
  EXPECT_EQ(start("old"), first);
  EXPECT_EQ(reads, 1);
  start("new");
  EXPECT_EQ(reads, 2);
  for (const fs::path& path : fs::directory_iterator(folder.path() / "packed")) fs::resize_file(path, 10);
  EXPECT_EQ(start("new"), first);
}

TEST(CpuBackend, AnUnusableCacheFolderIsOnlyAWarning) {
  Runner runner(decoder_layer(), Precision::kInt8, 1, {"/dev/null/cache", "model", ""});
  EXPECT_THAT(runner.watcher.warnings, testing::ElementsAre(testing::HasSubstr("GLOAM_CACHE")));
  EXPECT_EQ(std::ssize(runner.whole(random_matrix(2, kWidth, 12))), 2 * kWidth);
}

TEST(Graph, ShapeErrorsNameTheTensor) {
  Graph graph("wrong");
  const Value x = graph.input("x", "frames", 8);
  EXPECT_THAT([&] { linear(x, random_weight("layers.3.fc1", 4, 9)); }, fails_with("layers.3.fc1 has 9 columns"));
  EXPECT_THAT([&] { x + graph.input("y", "tokens", 8); }, fails_with("x [frames, 8] with y [tokens, 8]"));
  EXPECT_THAT([&] { embed(x, random_weight("table", 4, 8)); }, fails_with("should hold integers"));
}

TEST(Graph, RowSpacesFollowFromEachOther) {
  Graph graph("encoder");
  const Value states = conv(graph.input("mel", "frames", 2), {{random_weight("w", 2, 6)}, /*taps=*/3, /*stride=*/2});
  EXPECT_EQ(graph.rows_in(states.info().space, 3000), 1500);
  EXPECT_EQ(graph.rows_in(fold(states, 4).info().space, 3000), 375);
}

}  // namespace
}  // namespace gloam::cpu
