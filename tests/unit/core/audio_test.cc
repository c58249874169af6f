#include "audio/downmix.h"
#include "audio/log_mel.h"
#include "audio/loudness.h"
#include "audio/speech_packer.h"
#include "core/sounds.h"
#include "core/support.h"

namespace gloam {
namespace {

TEST(Fourier, MatchesTheDefinitionAtAnyLength) {
  for (const Index size : {1, 7, 16, 60, 400}) {
    const std::vector<float> signal = random_values(size, 1);
    std::vector<Fourier::Complex> values(signal.begin(), signal.end());
    std::vector<Fourier::Complex> scratch;
    Fourier(size).transform(values, scratch);
    for (Index bin = 0; bin < size; ++bin) {
      Fourier::Complex expected;
      for (Index n = 0; n < size; ++n) {
        const double turns = static_cast<double>(bin * n) / static_cast<double>(size);
        expected += double{signal[n]} * std::polar(1.0, -2 * std::numbers::pi * turns);
      }
      EXPECT_LT(std::abs(values[bin] - expected), 1e-9);
    }
  }
}

// The figures are those of transformers' WhisperFeatureExtractor.
TEST(LogMel, GivesTheReferenceValues) {
  ThreadPool pool(2);
  const LogMel log_mel(128);
  EXPECT_EQ(std::ranges::count(log_mel.compute(std::vector<float>(100), pool).values, -1.5F), 3000 * 128);
  const Matrix features = log_mel.compute(tone(kSampleRate, 1000, 0.5), pool);
  EXPECT_THAT(std::vector(features.row(50) + 41, features.row(50) + 44),
              testing::Pointwise(testing::FloatNear(1e-4), {1.3578F, 1.4744F, 1.2965F}));
  EXPECT_NEAR(features.values.back(), -0.5256, 1e-4);
}

TEST(Downmix, AveragesUnlessTheChannelsCancel) {
  std::vector<float> mono;
  downmix(std::array{1.0F, 0.0F, 0.0F, 0.5F}, 2, mono);
  downmix(std::array{1.0F, -1.0F, -0.5F, 0.5F}, 2, mono);
  EXPECT_THAT(mono, testing::ElementsAre(0.5, 0.25, 1, -0.5));
}

TEST(Loudness, TellsQuietSpeechFromSilenceHumAndHiss) {
  EXPECT_FALSE(Loudness(babble(kSampleRate, 1e-3)).is_silent());
  EXPECT_TRUE(Loudness(std::vector<float>(kSampleRate)).is_silent());
  EXPECT_TRUE(Loudness(tone(5 * kSampleRate, 50, 0.1)).is_silent());
  EXPECT_TRUE(Loudness(random_values(5 * kSampleRate, 2, 0.01F)).is_silent());
}

// The detector is sure of speech in these spans of seconds, and of nothing else.
std::vector<Piece> packed(const std::vector<float>& samples, const std::vector<std::pair<double, double>>& speech) {
  SpeechPacker packer;
  std::vector<Piece> pieces;
  for (Index at = 0; at < std::ssize(samples); at += kStepSamples) {
    const auto holds = [&](const auto& span) { return seconds_of(at) >= span.first && seconds_of(at) < span.second; };
    packer.add(std::span(samples).subspan(at, std::min(kStepSamples, std::ssize(samples) - at)),
               std::array{std::ranges::any_of(speech, holds) ? 1.0F : 0.0F});
    if (auto piece = packer.take_full()) pieces.push_back(*piece);
  }
  packer.finish();
  while (auto piece = packer.take_full()) pieces.push_back(*piece);
  return pieces;
}

TEST(SpeechPacker, LosesNoSpeechAndFitsEveryPieceInAWindow) {
  for (const Index length :
       {Index{0}, kWindowSamples - 160, kWindowSamples, kWindowSamples + 160, 2 * kWindowSamples}) {
    const std::vector<float> samples = babble(length);
    std::vector<float> joined;
    for (const Piece& piece : packed(samples, {{0, 99}})) {
      EXPECT_EQ(piece.steps[0].origin, std::ssize(joined));
      EXPECT_LE(piece.size(), kWindowSamples);
      EXPECT_GE(piece.size(), 2 * kSampleRate);
      joined.insert(joined.end(), piece.samples.begin(), piece.samples.end());
    }
    EXPECT_TRUE(joined == samples);
  }
}

TEST(SpeechPacker, CutsInAPause) {
  std::vector<float> samples = babble(40 * kSampleRate);
  EXPECT_NEAR(seconds_of(packed(samples, {{0, 22}, {22.5, 40}})[0].size()), 22.25, 0.25);
  std::fill_n(&samples[22 * kSampleRate], kSampleRate / 2, 0.0F);
  EXPECT_NEAR(seconds_of(packed(samples, {{0, 40}})[0].size()), 22.25, 0.25);
}

TEST(SpeechPacker, AShortSentenceSettlesAtItsPauseButAFalseStartDoesNot) {
  for (const auto [steps, settles] : {std::pair{50, true}, {8, false}}) {
    std::vector<float> probabilities(steps + 12);  // Then 0.4 s of silence.
    std::fill_n(probabilities.begin(), steps, 1.0F);
    SpeechPacker packer;
    packer.add(babble(std::ssize(probabilities) * kStepSamples), probabilities);
    EXPECT_EQ(packer.take_settled().has_value(), settles);
  }
}

TEST(SpeechPacker, SparseSpeechSharesAWindowAndKeepsItsTimes) {
  const std::vector<float> samples = babble(200 * kSampleRate);
  const std::vector<Piece> pieces = packed(samples, {{20, 25}, {60, 60.06}, {100, 104}, {170, 172}});
  ASSERT_EQ(pieces.size(), 1);
  const Piece& piece = pieces[0];
  EXPECT_LT(seconds_of(piece.size()), 18);
  EXPECT_NEAR(seconds_of(piece.speech_between(0, piece.size())), 11, 0.1);
  const auto [from, to] = piece.speech_within(0, piece.size());
  EXPECT_NEAR(piece.in_recording(from, to).first, 20, 0.04);
  EXPECT_NEAR(piece.in_recording(from, to).second, 172, 0.04);
  for (Index at = 0; at < piece.size(); at += 997)
    EXPECT_EQ(piece.samples[at], samples[std::llround(piece.in_recording(at, at).first * kSampleRate)]);
}

}  // namespace
}  // namespace gloam
