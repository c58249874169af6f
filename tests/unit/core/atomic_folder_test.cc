#include "base/atomic_folder.h"

#include <gtest/gtest.h>

#include "base/thread_pool.h"
#include "core/support.h"

namespace gloam {
namespace {

TEST(AtomicFolder, AWriterMayArriveAsAnotherLeaves) {
  constexpr int kWriters = 3;
  const TemporaryFolder temporary;
  const fs::path parent = temporary.path() / "parent";
  ThreadPool(kWriters).run(kWriters, [&](Index /*task*/, int /*thread*/) {
    Watcher watcher;
    for (int turn = 0; turn < 2000; ++turn) {
      AtomicFolder folder(parent / "folder", watcher);
      if (turn == 0) folder.commit();
    }
  });
  EXPECT_EQ(std::vector<fs::path>(fs::directory_iterator(parent), {}), std::vector{parent / "folder"});
}

}  // namespace
}  // namespace gloam
