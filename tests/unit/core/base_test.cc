#include <atomic>

#include "base/json.h"
#include "base/thread_pool.h"
#include "core/support.h"

namespace gloam {
namespace {

TEST(ThreadPool, RunsEachTaskOnce) {
  ThreadPool pool(4);
  for (Index tasks = 0; tasks < 200; ++tasks) {
    std::vector<std::atomic<int>> runs(tasks);
    pool.run(tasks, [&](Index task, int thread) { runs[task] += thread < pool.size() ? 1 : 100; });
    EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), tasks);
  }
}

TEST(ThreadPool, HandsAFailureToItsCallerAndGoesOn) {
  ThreadPool pool(3);
  const auto fifth_fails = [](Index task, int /*thread*/) {
    if (task == 5) fail("task five");
  };
  EXPECT_THAT([&] { pool.run(9, fifth_fails); }, fails_with("task five"));
  EXPECT_NO_THROW(pool.run(4, fifth_fails));
}

TEST(AtomicFile, LeavesTheOldContentUntilItIsCommitted) {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "out.txt";
  write_file(path, "old");
  AtomicFile(path).write("abandoned");
  EXPECT_EQ(read_file(path, 100), "old");
  EXPECT_EQ(folder.entries(), 1);
  write_file(path, "new");
  EXPECT_EQ(read_file(path, 100), "new");
}

TEST(AtomicFile, WritesThroughALink) {
  const TemporaryFolder folder;
  write_file(folder.path() / "target", "old");
  fs::create_symlink("target", folder.path() / "link");
  write_file(folder.path() / "link", "new");
  EXPECT_EQ(read_file(folder.path() / "target", 100), "new");
}

TEST(Files, NamesThatLeaveAFolderAreRecognised) {
  EXPECT_TRUE(stays_inside("shards/a..b"));
  for (const char* name : {"", "/etc/passwd", "..", "a/../../b"}) EXPECT_FALSE(stays_inside(name)) << name;
}

TEST(Json, ErrorsNameTheWayThroughListsAndAbsentKeys) {
  const Json json = Json::parse(R"({"b": [1, {"c": [[], [null, "x"]]}], "a": {}})", "a.json");
  const std::vector<Json> inner = json["b"].items()[1]["c"].items()[1].items();
  EXPECT_THAT([&] { inner[1].number(); }, fails_with(R"(a.json: b[1].c[1][1] should be a number, but is "x")"));
  EXPECT_THAT([&] { inner[0]["d"]["e"].string(); }, fails_with("a.json: b[1].c[1][0].d.e is missing"));
  EXPECT_THAT([&] { json["a"].items(); }, fails_with("a.json: a should be a list, but is an object"));
  EXPECT_THAT([&] { json.boolean(); }, fails_with("a.json: the content should be true or false"));
}

TEST(Json, MembersComeInTheOrderOfTheirKeysAndTheLastOfAKeyCounts) {
  std::string members;
  Json::parse(R"({"b": 1, "": 2, "\u00e9": 3, "a": 4, "b": 5, "a": 6, "b": 7})", "a.json")
      .for_each_member(
          [&](const std::string& key, const Json& value) { members += key + std::to_string(value.size()); });
  EXPECT_EQ(members, "2a6b7é3");
}

TEST(Json, OnlyARangeOfAllBitsTakesTheLargestUnsignedNumbers) {
  const Json largest = Json::parse("18446744073709551615", "a.json");
  EXPECT_EQ(largest.integer(INT64_MIN, INT64_MAX), -1);
  EXPECT_THAT([&] { largest.integer(-1, 9); }, fails_with("from -1 to 9, but is 18446744073709551615"));
}

TEST(Json, ErrorsNameTheFileAndTheKey) {
  const Json json = Json::parse("\uFEFF{\"text\": {\"size\": -3}}\r\n", "config.json");
  EXPECT_THAT([&] { json["text"]["size"].size(); }, fails_with("config.json: text.size should be a whole number"));
  EXPECT_THAT([&] { json["audio"]["size"].size(); }, fails_with("audio.size is missing"));
  EXPECT_THAT([] { Json::parse("{", "config.json"); }, fails_with("config.json is not valid"));
}

TEST(Element, Bf16RoundsToNearestEven) {
  EXPECT_EQ(from_bf16(to_bf16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(from_bf16(to_bf16(1 + 0x3p-8F)), 1 + 0x1p-6F);
}

}  // namespace
}  // namespace gloam
