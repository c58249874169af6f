#include "backends/cpu/expert_guesses.h"
#include "backends/experts/expert_cache.h"
#include "core/support.h"
#include "graph/record.h"

namespace gloam::cpu {
namespace {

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
      for (const MatrixBytes matrix : cache.get(experts.at(id), watcher).stored) {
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

TEST_F(ExpertCacheTest, GuessesTakeAThirdOfTheCache) {
  use({5, 6, 7});
  use({7}, {&experts[1], &experts[2], &experts[3]});
  EXPECT_EQ(use({5, 6, 7}), 2);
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

// The ids guessed from three rows, of which the caller chooses the last.
std::vector<Index> guessed_ids(bool next_takes_chosen_rows, bool forgoes = false) {
  const auto experts = std::make_shared<const ExpertSet>(8);
  Graph graph("experts");
  const Value routes = graph.input("routes", "rows", 4);
  graph.output("y",
               routed_experts(routes, routes, routes, {experts, Activation::kSilu, experts, next_takes_chosen_rows}));
  const Plan plan = make_plan(graph, Precision::kF32);
  ThreadPool pool(1);
  Frame frame(graph, plan, pool);
  const Matrix guess(std::vector<float>{3, 5, 0.6F, 0.4F, 5, 3, 0.6F, 0.4F, 5, 1, 0.6F, 0.4F},
                     4);  // Two ids, and their weights.
  const Sequence sequence{.inputs = {Feed(guess)}, .chosen_rows = 1};
  Watcher watcher;
  frame.begin({&sequence, 1}, watcher);
  if (forgoes) frame.forgo_guesses();
  ExpertGuesses guesses;
  std::vector<Index> ids;
  for (const Expert* expert : guesses.of(frame, graph.nodes().back())) ids.push_back(expert - experts->data());
  return ids;
}

TEST(ExpertGuesses, TheRowsThatWillReachTheNextLayerVote) {
  EXPECT_THAT(guessed_ids(/*next_takes_chosen_rows=*/false), testing::ElementsAre(5, 3, 1));
  EXPECT_THAT(guessed_ids(/*next_takes_chosen_rows=*/true), testing::ElementsAre(5, 1));
}

// Slots are shared, so what a skipped step would have written is some other value.
TEST(ExpertGuesses, ARunThatForgoesThemHasNone) {
  EXPECT_THAT(guessed_ids(/*next_takes_chosen_rows=*/false, /*forgoes=*/true), testing::IsEmpty());
}

TEST(ExpertGuesses, OnlyTheStepsThatServeNothingElseMayBeSkipped) {
  const auto experts = std::make_shared<const ExpertSet>(8);
  Graph graph("experts");
  const Value x = graph.input("x", "rows", 4);
  const Value shared = x + x;
  const Value choice = shared + x;
  const Value traced = named(x + x, "traced");
  const Value part_of_guess = shared + traced;
  const Value guess = part_of_guess + x;
  graph.output("y", routed_experts(x, choice, guess, {experts, Activation::kSilu, experts}));
  EXPECT_THAT(make_plan(graph, Precision::kF32).only_guesses,
              testing::ElementsAre(false, false, false, true, true, false));
}

}  // namespace
}  // namespace gloam::cpu
