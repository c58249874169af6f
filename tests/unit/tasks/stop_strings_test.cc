#include "text/stop_strings.h"

#include "core/support.h"

namespace gloam {
namespace {

void expect_at_every_split(const std::vector<std::string>& stops, std::string_view text, std::string_view expected) {
  for (std::size_t size = 1; size <= text.size(); ++size) {
    StopStrings filter(stops);
    std::string shown;
    for (std::size_t at = 0; at < text.size(); at += size) shown += filter.add(text.substr(at, size));
    EXPECT_EQ(filter.stopped(), expected != text);
    EXPECT_EQ(shown + filter.finish(), expected);
  }
}

TEST(StopStrings, TheFirstToBeCompleteEndsTheText) {
  expect_at_every_split({"aab"}, "xaaab aab", "xa");
  expect_at_every_split({"abcd", "bc"}, "xabcd", "xa");
  expect_at_every_split({"c", "abc"}, "xabc", "x");
  expect_at_every_split({"天气"}, "今天天气", "今天");
}

TEST(StopStrings, AStopThatNeverCompletesLosesNothing) { expect_at_every_split({"", "END"}, "ENx EN", "ENx EN"); }

TEST(StopStrings, OnlyWhatMayBeginAStopIsHeldBack) { EXPECT_EQ(StopStrings({"END"}).add("an EN"), "an "); }

}  // namespace
}  // namespace gloam
