#include "tasks/transcribe/output/subtitles.h"

#include "core/support.h"
#include "tasks/transcribe/output/transcript_writer.h"
#include "text/unicode.h"

namespace gloam {
namespace {

// Checks the limits, and returns the lines joined again.
std::string rejoin_readable(const Segment& segment, std::string_view joint) {
  std::string text;
  double reached = segment.start;
  for (const Cue& cue : cues_of(segment, {})) {
    EXPECT_GE(cue.start, reached - 1e-9);
    reached = cue.end;
    EXPECT_LE(cue.end - cue.start, kLongestCueSeconds + 1e-9);
    EXPECT_LE(cue.lines.size(), 2);
    for (const std::string& line : cue.lines) {
      EXPECT_LE(display_width(line), 42);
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

std::string written(TranscriptFormat format, const std::vector<Segment>& segments) {
  TranscriptWriter writer(format, "");
  std::string text;
  for (const Segment& segment : segments) text += writer.add(segment);
  return text + writer.finish({.seconds = 9999});
}

TEST(Subtitles, BreaksFallAtPhrases) {
  const auto cues =
      cues_of({.end = 6, .text = "The first stars appeared in the sky over town, and we went down to the little boat."},
              {.lines = 1});
  std::vector<std::string> lines(cues.size());
  std::ranges::transform(cues, lines.begin(), [](const Cue& cue) { return cue.lines[0]; });
  EXPECT_THAT(lines, testing::ElementsAre("The first stars appeared", "in the sky over town,",
                                          "and we went down to the little boat."));
}

TEST(Subtitles, ACueLingersToBeReadButLeavesAGap) {
  const std::string wordy = std::string(33, 'a') + '.';  // Two seconds of reading.
  EXPECT_EQ(written(TranscriptFormat::kVtt, {{.start = 1, .end = 1.2, .text = "Hi."},
                                             {.start = 5, .end = 6, .text = wordy},
                                             {.start = 9, .end = 10, .text = wordy},
                                             {.start = 10, .end = 12, .text = "Bye."}}),
            fmt::format("00:00:01.000 --> 00:00:02.000\nHi.\n\n00:00:05.000 --> 00:00:07.000\n{0}\n\n00:00:09.000 --> "
                        "00:00:09.920\n{0}\n\n"
                        "00:00:10.000 --> 00:00:12.000\nBye.\n\n",
                        wordy));
}

TEST(Subtitles, ACueThatWouldFlashByJoinsTheNext) {
  EXPECT_EQ(written(TranscriptFormat::kVtt,
                    {{.start = 1, .end = 1.2, .text = "Yeah."}, {.start = 1.3, .end = 3, .text = "That is so."}}),
            "00:00:01.000 --> 00:00:03.000\nYeah. That is so.\n\n");
}

TEST(Subtitles, ASegmentThatEndsInMidPhraseIsNoReasonToBreak) {
  const std::string text =
      written(TranscriptFormat::kVtt, {{.end = 4, .text = "Ask not what your country can do for you, ask what you can"},
                                       {.start = 4, .end = 5.5, .text = "do for your country."}});
  EXPECT_THAT(text, testing::HasSubstr("\nask what you can do for your country.\n"));
}

TEST(TranscriptWriter, SpeechStaysTextInSubtitles) {
  using enum TranscriptFormat;
  Segment segment{.start = 3661.5, .end = 3663, .text = "<i> & -->"};
  EXPECT_EQ(written(kVtt, {segment}), "01:01:01.500 --> 01:01:03.000\n&lt;i&gt; &amp; --&gt;\n\n");
  EXPECT_EQ(written(kSrt, {segment}), "1\n01:01:01,500 --> 01:01:03,000\n<\u2060i> & --\u2060>\n\n");
  segment.text = R"("{a} \N [00:01]")";
  EXPECT_EQ(written(kAss, {segment}), "Dialogue: 0,1:01:01.50,1:01:03.00,Default,,0,0,0,,\"｛a｝ ＼N [00:01]\"\n");
  EXPECT_EQ(written(kLrc, {segment}), "[61:01.50]\"{a} \\N ［00:01］\"\n[61:03.00]\n");
  EXPECT_EQ(written(kTsv, {segment}), "3661500\t3663000\t\"\"\"{a} \\N [00:01]\"\"\"\n");
}

}  // namespace
}  // namespace gloam
