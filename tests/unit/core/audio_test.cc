#include "audio/downmix.h"
#include "audio/log_mel.h"
#include "audio/loudness.h"
#include "audio/splitter.h"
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

TEST(Splitter, LosesNoSampleAndFitsEveryPieceInAWindow) {
  for (const Index length :
       {Index{0}, Index{1}, kWindowSamples - 160, kWindowSamples, kWindowSamples + 160, 2 * kWindowSamples}) {
    const std::vector<float> samples = babble(length);
    HeldAudio recording(samples);
    Splitter splitter(recording);
    std::vector<float> joined;
    while (const auto piece = splitter.next()) {
      EXPECT_EQ(piece->start, std::ssize(joined));
      EXPECT_LE(piece->size(), kWindowSamples);
      EXPECT_GE(piece->size(), length <= kWindowSamples ? length : 2 * kSampleRate);
      joined.insert(joined.end(), piece->samples.begin(), piece->samples.end());
    }
    EXPECT_TRUE(joined == samples);
  }
}

TEST(Splitter, CutsInAPause) {
  std::vector<float> samples = babble(40 * kSampleRate);
  std::fill_n(&samples[22 * kSampleRate], kSampleRate / 2, 0.0F);
  HeldAudio recording(samples);
  EXPECT_NEAR(seconds_of(Splitter(recording).next().value_or(Piece()).size()), 22.25, 0.25);
}

}  // namespace
}  // namespace gloam
