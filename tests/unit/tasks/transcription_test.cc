#include "tasks/transcribe/transcription.h"

#include "core/sounds.h"
#include "core/support.h"
#include "tasks/transcribe/repetition.h"
#include "tasks/transcribe/words.h"

namespace gloam {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr TokenId kEos = 0;
constexpr Index kVocabulary = 2000;

Tokenizer letters() {
  return Tokenizer(Json::parse(
      R"({"model": {"vocab": {"Ġ": 1, "a": 2, "b": 3, "Ġa": 4}, "merges": ["Ġ a"]}, "pre_tokenizer": {"type": "ByteLevel"}})",
      ""));
}

// One segment a piece, which holds all its tokens.
class WholePieces : public Protocol {
 public:
  std::unique_ptr<Protocol> for_recording(const TranscribeOptions& /*options*/, Watcher& /*watcher*/) override {
    return nullptr;
  }
  Tokens prompt(Index /*audio_rows*/) const override { return {1}; }
  bool is_word(TokenId /*token*/) const override { return true; }
  void process_logits(std::span<const TokenId> /*generated*/, Logits& /*logits*/, Decoding& /*decoding*/) override {}
  std::vector<Segment> read(std::span<const TokenId> generated, const Decoding& decoding) const override {
    return {{.end = seconds_of(decoding.piece.size()),
             .text = std::string(300, 'a'),
             .tokens = {generated.begin(), generated.end()}}};
  }
};

class TranscriptionTest : public testing::Test {
 protected:
  // `next` is told how many tokens have been said, and how many seconds the piece has.
  std::vector<Segment> transcribe(const std::vector<float>& samples, const std::function<Index(Index, float)>& next,
                                  Index batch = 3) {
    ScriptedProgram program([&](const Tokens& tokens, float seconds) {
      return certainly(static_cast<TokenId>(next(std::ssize(tokens) - 1, seconds)), kVocabulary);
    });
    Decoder decoder(nullptr, program, {.eos = {kEos}}, 4096);
    const auto hear = [](std::span<const float> piece) {
      return Matrix(std::array{static_cast<float>(seconds_of(std::ssize(piece)))}, 1);
    };
    Scheduler scheduler(decoder, {});
    HeldAudio recording(samples);
    std::vector<Segment> segments;
    Transcription transcription(
        {hear, scheduler, std::make_unique<WholePieces>(), {{}, letters()}, batch}, {}, {.detects_speech = false},
        recording, "talk.wav", [&](const Segment& segment) { segments.push_back(segment); }, watcher);
    while (transcription.advance()) watcher.poll();
    for (const std::vector<Index>& run : program.rows_run) widest = std::max(widest, std::ssize(run));
    return segments;
  }

  static void expect_to_cover(const std::vector<Segment>& segments, double seconds) {
    double reached = 0;
    for (const Segment& segment : segments) {
      EXPECT_NEAR(segment.start, reached, 1e-9);
      reached = segment.end;
    }
    EXPECT_NEAR(reached, seconds, 1e-9);
  }

  RecordingWatcher watcher;
  Index widest = 0;
};

TEST_F(TranscriptionTest, PiecesRunInABoundedBatchAndLeaveInOrder) {
  // The short last piece finishes first.
  expect_to_cover(
      transcribe(babble(130 * kSampleRate),
                 [](Index said, float seconds) { return static_cast<float>(said) < seconds ? said + 2 : kEos; }),
      130);
  EXPECT_EQ(widest, 3);
  EXPECT_THAT(watcher.warnings, testing::IsEmpty());
}

TEST_F(TranscriptionTest, ALoopIsRetriedOnShorterPieces) {
  const auto segments = transcribe(babble(28 * kSampleRate), [](Index said, float seconds) {
    return seconds < 12 && said == 3 ? kEos : 5 + said % 3;
  });
  expect_to_cover(segments, 28);
  for (const Segment& segment : segments) EXPECT_THAT(segment.tokens, ElementsAre(5, 6, 7));
  EXPECT_THAT(watcher.warnings, testing::IsEmpty());
}

TEST_F(TranscriptionTest, ALoopThatStaysIsCutAndReported) {
  const auto segments = transcribe(babble(3 * kSampleRate), [](Index said, float /*seconds*/) { return 5 + said % 2; });
  EXPECT_THAT(segments, ElementsAre(testing::Field(&Segment::tokens, ElementsAre(5, 6))));
  EXPECT_THAT(watcher.warnings, ElementsAre(HasSubstr("talk.wav: from 0.0 s to 3.0 s the model kept repeating")));
}

TEST_F(TranscriptionTest, TheTokenCapIsNeverHitSilently) {
  transcribe(babble(3 * kSampleRate), [](Index said, float /*seconds*/) { return said + 2; });
  EXPECT_THAT(watcher.warnings, ElementsAre(HasSubstr("reached its cap")));
}

TEST_F(TranscriptionTest, SilenceNeverReachesTheModel) {
  EXPECT_THAT(transcribe(std::vector<float>(70 * kSampleRate), [](Index /*said*/, float /*seconds*/) { return 5; }),
              testing::IsEmpty());
  EXPECT_EQ(widest, 0);
}

// Each word is a segment, which starts at its second and lasts for one, and for another at each kStretch after it.
constexpr TokenId kStretch = 99;

class WordEachSecond : public WholePieces {
 public:
  std::vector<Segment> read(std::span<const TokenId> generated, const Decoding& /*decoding*/) const override {
    std::vector<Segment> segments;
    for (double second = 0; const TokenId token : generated) {
      if (token == kStretch) {
        ++segments.back().end;
      } else if (token != kEos) {
        segments.push_back(
            {.start = second, .end = second + 1, .text = fmt::format("word{}.", token), .tokens = {token}});
      }
      ++second;
    }
    return segments;
  }
};

Verdict verdict_on(const Tokens& tokens, std::vector<float> log_probabilities = {}) {
  Decoding decoding{{babble(std::ssize(tokens) * kSampleRate)}};
  for (Index at = 0; at < decoding.piece.size(); at += kStepSamples)
    decoding.piece.steps.push_back({at, 1, true, true});
  log_probabilities.resize(tokens.size());
  return judge({tokens, log_probabilities}, WordEachSecond(), decoding);
}

TEST(Verdict, OneWordSegmentsCanLoop) {
  EXPECT_FALSE(verdict_on({5, 5, 5, 6}).loops);
  const Verdict verdict = verdict_on(Tokens(15, 5));
  EXPECT_TRUE(verdict.loops);
  EXPECT_EQ(verdict.sound.size(), 1);
}

TEST(Verdict, SpeechWithNoWordsOrDoubtfulOnesIsAGap) {
  const Verdict verdict = verdict_on({5, kEos, kEos, 6, 7, 8}, {0, 0, 0, 0, -3});
  ASSERT_EQ(verdict.gaps.size(), 2);
  EXPECT_EQ(std::pair(verdict.gaps[0].from, verdict.gaps[0].to), std::pair(kSampleRate, 3 * kSampleRate));
  EXPECT_THAT(verdict.gaps[1].doubtful, ElementsAre(testing::Field(&Segment::text, "word7.")));
  EXPECT_EQ(verdict.sound.size(), 3);
}

TEST(Verdict, AWordThatIsStretchedOverAShortSentenceIsAGap) {
  EXPECT_THAT(verdict_on({5, 6, 7}).gaps, testing::IsEmpty());
  const Verdict verdict = verdict_on({5, 6, kStretch, 7});
  ASSERT_EQ(verdict.gaps.size(), 1);
  EXPECT_EQ(std::pair(verdict.gaps[0].from, verdict.gaps[0].to), std::pair(kSampleRate, 3 * kSampleRate));
  EXPECT_THAT(verdict.gaps[0].doubtful, ElementsAre(testing::Field(&Segment::text, "word6.")));
}

TEST(Words, MarksStayWithTheirWordsAndEachChineseCharacterIsOne) {
  const Segment segment{.text = "“Well — it's 3.5%,” he said. 他说：「好吧」，OK。"};
  std::vector<std::string_view> words;
  for (const Word& word : words_in(segment.text)) words.push_back(segment.text_of(word));
  EXPECT_THAT(words, ElementsAre("“Well —", "it's", "3.5%,”", "he", "said.", "他", "说：", "「好", "吧」，", "OK。"));
}

TEST(Repetition, ARefrainIsNotALoop) {
  Tokens tokens = {9};
  for (int turn = 0; turn < 3; ++turn) tokens.insert(tokens.end(), {1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12, 13});
  EXPECT_EQ(length_without_loop(tokens), std::nullopt);
  tokens.insert(tokens.end(), {1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12, 13});
  EXPECT_EQ(length_without_loop(tokens), 13);
}

TEST(HotWords, GoingOnWithAPhraseEarnsMoreThanStartingIt) {
  const HotWords hot_words({" ab ", ""}, letters());
  std::vector<float> logits(5);
  hot_words.bias(Tokens{2, 4}, HostLogits().over(logits));
  EXPECT_EQ(logits[2], 0) << "without its space, the phrase would stick to the word before";
  EXPECT_GT(logits[4], 0);
  EXPECT_GT(logits[3], logits[4]);
}

}  // namespace
}  // namespace gloam
