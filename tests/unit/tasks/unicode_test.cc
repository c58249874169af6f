#include "text/unicode.h"

#include "core/support.h"

namespace gloam {
namespace {

TEST(Utf8Stream, HoldsBackAnUnfinishedCharacter) {
  Utf8Stream stream;
  EXPECT_EQ(stream.add("a\xE5\xA4"), "a");
  EXPECT_EQ(stream.add("\xA7\xF0\x9F"), "大");
  EXPECT_EQ(stream.finish(), "\uFFFD");
}

// The example of the Unicode Standard's table 3-8.
TEST(Utf8Stream, ReplacesEachMaximalBrokenPart) {
  EXPECT_EQ(repair_utf8("\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64"),
            "a\uFFFD\uFFFD\uFFFDb\uFFFDc\uFFFD\uFFFDd");
}

TEST(Unicode, TidiesWhiteSpace) {
  EXPECT_EQ(trim("\u3000 a b\r\n"), "a b");
  EXPECT_EQ(on_one_line(" a\n\n\x1B\tb "), "a b");
  EXPECT_EQ(on_one_line("\x1B[1;32m\x1B[Kgre\x1B[men\x1B[0m \x1B[1"), "green [1");
}

TEST(Unicode, TextInAnotherEncodingIsNamed) {
  EXPECT_THAT([] { expect_utf8("caf\xE9", "the prompt"); }, fails_with("the prompt is not UTF-8"));
}

}  // namespace
}  // namespace gloam
