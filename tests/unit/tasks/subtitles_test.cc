#include "tasks/transcribe/subtitles.h"

#include "core/support.h"
#include "tasks/transcribe/transcript_writer.h"
#include "text/unicode.h"

namespace gloam {
namespace {

// Checks the limits, and returns the lines joined again.
std::string rejoin_readable(const Segment& segment, std::string_view joint) {
  std::string text;
  double reached = segment.start;
  for (const Cue& cue : cues_of(segment)) {
    EXPECT_GE(cue.start, reached - 1e-9);
    reached = cue.end;
    EXPECT_LE(cue.end - cue.start, kLongestCueSeconds + 1e-9);
    EXPECT_LE(cue.lines.size(), 2);
    for (const std::string& line : cue.lines) {
      EXPECT_LE(display_width(line), kCueLineColumns);
      EXPECT_FALSE(line.starts_with("，") || line.starts_with("。"));
      text.append(text.empty() ? "" : joint).append(line);
    }
  }
  EXPECT_LE(reached, segment.end);
  return text;
}

TEST(Subtitles, CuesAreReadableAndBreakBetweenWords) {
  const std::string text =
      "The light is fading over the harbor, and the last boats are coming home. Soon the first stars will appear above "
      "the hills, unremarkably, as they have done on every clear evening since anyone thought to look.";
  for (const double seconds : {1.0, 12.0, 29.0}) {
    EXPECT_EQ(rejoin_readable({.start = 60, .end = 60 + seconds, .text = text}, " "), text);
  }
}

TEST(Subtitles, TextWithoutSpacesIsBrokenToo) {
  std::string chinese;
  for (int i = 0; i < 9; ++i) chinese += "天色渐渐暗了下来，船也回来了。";
  for (const std::string& text : {chinese, std::string(200, 'a')}) {
    EXPECT_EQ(rejoin_readable({.end = 20, .text = text}, ""), text);
  }
}

TEST(TranscriptWriter, SpeechStaysTextInSubtitles) {
  const Segment segment{.start = 3661.5, .end = 3663, .text = "<i> & -->"};
  TranscriptWriter vtt(TranscriptFormat::kVtt, "");
  EXPECT_EQ(vtt.begin() + vtt.add(segment), "WEBVTT\n\n01:01:01.500 --> 01:01:03.000\n&lt;i&gt; &amp; --&gt;\n\n");
  EXPECT_EQ(TranscriptWriter(TranscriptFormat::kSrt, "").add(segment),
            "1\n01:01:01,500 --> 01:01:03,000\n<\u2060i> & --\u2060>\n\n");
}

}  // namespace
}  // namespace gloam
