#include "tasks/speak/vocoder.h"

#include <algorithm>
#include <cmath>

#include "audio/excitation.h"
#include "base/error.h"
#include "models/glm_tts/glm_tts.h"
#include "models/glm_tts/hift.h"

namespace gloam {
namespace {

// The filter takes 20 MB for each second, so it runs in windows. Their margins make the seams exact.
constexpr Index kWindowFrames = 512;
constexpr Index kMarginFrames = kFilterReach + 1;

}  // namespace

Vocoder::Vocoder(LoadedModel& model, Watcher& watcher)
    : pitch_(model.compile(tts::kPitchGraph, watcher)),
      source_(model.compile(tts::kSourceGraph, watcher)),
      filter_(model.compile(tts::kFilterGraph, watcher)) {}

std::vector<float> Vocoder::source(const Matrix& mel, const Noise& noise, Watcher& watcher) {
  std::vector<float> pitch = run_once(*pitch_, {{Feed(mel)}}, watcher).values;
  if (std::ssize(pitch) != mel.rows) fail("the vocoder does not give one pitch for each frame");
  for (float& hertz : pitch) hertz = std::abs(hertz);
  Matrix harmonics(std::ssize(pitch) * kSpeechHop, kHarmonicCount);
  noise(harmonics.values);
  excite(pitch, harmonics);
  return run_once(*source_, {{Feed(harmonics)}}, watcher).values;
}

std::vector<float> Vocoder::filter(const Matrix& mel, std::span<const float> source, Index first_sample,
                                   Watcher& watcher) {
  if (std::ssize(source) != mel.rows * kSpeechHop)
    fail("the vocoder's source does not have {} samples a frame", kSpeechHop);
  std::vector<float> sound;
  for (Index done = first_sample; done < std::ssize(source); done = first_sample + std::ssize(sound)) {
    const Index kept_end = std::min(done / kSpeechHop + kWindowFrames, mel.rows);
    const Index first = std::max<Index>(done / kSpeechHop - kMarginFrames, 0);
    const Index frames = std::min(kept_end + kMarginFrames, mel.rows) - first;
    const Matrix spectrum = short_spectrum(source.subspan(first * kSpeechHop, frames * kSpeechHop));
    const Matrix filtered = run_once(*filter_, {{Feed(mel.row(first), frames, mel.channels), Feed(spectrum)}}, watcher);
    if (filtered.rows != spectrum.rows || filtered.channels != spectrum.channels)
      fail("the vocoder does not give a spectrum like its source's");
    const std::vector<float> window = samples_from_spectrum(filtered);
    sound.insert(sound.end(), window.begin() + done - first * kSpeechHop,
                 window.begin() + (kept_end - first) * kSpeechHop);
  }
  if (std::ranges::any_of(sound, [](float sample) { return std::isnan(sample); }))
    fail("the sound is not finite, so the model's weights are probably damaged; delete them, and download them again");
  return sound;
}

Matrix at_speed(const Matrix& mel, double speed) {
  Matrix result(std::max<Index>(std::llround(static_cast<double>(mel.rows) / speed), 1), mel.channels);
  for (Index row = 0; row < result.rows; ++row) {
    const double place =
        std::clamp((static_cast<double>(row) + 0.5) * speed - 0.5, 0.0, static_cast<double>(mel.rows - 1));
    const float* before = mel.row(static_cast<Index>(place));
    const float* after = mel.row(static_cast<Index>(std::ceil(place)));
    for (Index c = 0; c < mel.channels; ++c)
      result.row(row)[c] = std::lerp(before[c], after[c], static_cast<float>(place - std::floor(place)));
  }
  return result;
}

}  // namespace gloam
