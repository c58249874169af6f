// Sound as the models hear it: one channel at 16 kHz, in [-1, 1].
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/types.h"

namespace gloam {

inline constexpr Index kSampleRate = 16000;

// Of the sound that can be resampled to it.
inline constexpr int kLowestRate = 1000;
inline constexpr int kHighestRate = 3'072'000;

// What an encoder takes at once: 30 s.
inline constexpr Index kWindowSamples = 30 * kSampleRate;

constexpr double seconds_of(Index samples) { return static_cast<double>(samples) / kSampleRate; }
constexpr Index samples_in(double seconds) { return static_cast<Index>(seconds * kSampleRate); }

// Which of an input's sound to read, and how.
struct SoundChoice {
  std::string track;  // A number from 1, or the tags of a language, parted by spaces. Empty for the main one.
  int channel = 0;    // From 1. 0 for a mix of all.
  int raw_rate = 0;   // If set, the input is one channel of 16-bit samples at this rate, with no header.
  bool live = false;  // It arrives as it is spoken, and each part is wanted at once.
};

class AudioSource {
 public:
  virtual ~AudioSource() = default;

  // Fills `out`, and returns less than its size only at the end.
  virtual Index read(std::span<float> out) = 0;

  // A guess, for showing progress. It may be far off, and may improve as the sound is read.
  virtual std::optional<double> expected_seconds() const { return std::nullopt; }

  // The channel, from 0, that was loudest for most of the time between two positions that have been read.
  virtual int loudest_channel(Index /*from*/, Index /*to*/) const { return 0; }

  // For live sound: how many samples have piled up while nobody was reading,
  virtual Index backlog() const { return 0; }
  // and a way to end it after those.
  virtual void stop() {}
};

// Samples that are in memory, and outlive it.
class HeldAudio : public AudioSource {
 public:
  explicit HeldAudio(std::span<const float> samples) : rest_(samples) {}

  Index read(std::span<float> out) override {
    const std::size_t count = std::min(out.size(), rest_.size());
    std::ranges::copy(std::exchange(rest_, rest_.subspan(count)).first(count), out.begin());
    return static_cast<Index>(count);
  }

 private:
  std::span<const float> rest_;
};

}  // namespace gloam
