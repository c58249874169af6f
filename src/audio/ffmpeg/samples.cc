#include "audio/ffmpeg/media.h"
#include "audio/ffmpeg/resampler.h"

namespace gloam {
namespace {

constexpr std::size_t kBlockFrames = 16384;

class Samples : public AudioSource {
 public:
  Samples(std::span<const float> samples, int channels, int rate, const SoundChoice& choice)
      : rest_(samples),
        channels_(channels),
        rate_(rate),
        frames_(std::ssize(samples) / channels),
        resampler_(kSampleRate, choice) {}

  Index read(std::span<float> out) override {
    while (ready_.size() < out.size() && !rest_.empty()) convert_block();
    const Index count = HeldAudio(ready_).read(out);
    ready_.erase(ready_.begin(), ready_.begin() + count);
    return count;
  }

  std::optional<double> expected_seconds() const override { return static_cast<double>(frames_) / rate_; }

  int loudest_channel(Index from, Index to) const override { return resampler_.channel_log.loudest(from, to); }

 private:
  void convert_block() {
    const std::size_t count = std::min(rest_.size(), kBlockFrames * channels_);
    auto* plane = reinterpret_cast<std::uint8_t*>(const_cast<float*>(rest_.data()));  // It is only read.
    AVFrame frame{};
    frame.extended_data = &plane;
    frame.nb_samples = static_cast<int>(count / channels_);
    frame.format = AV_SAMPLE_FMT_FLT;
    frame.sample_rate = rate_;
    frame.ch_layout.nb_channels = channels_;
    resampler_.add(frame, ready_);
    rest_ = rest_.subspan(count);
    if (rest_.empty()) resampler_.flush(ready_);
  }

  std::span<const float> rest_;
  int channels_;
  int rate_;
  Index frames_;
  Resampler resampler_;
  std::vector<float> ready_;
};

}  // namespace

std::unique_ptr<AudioSource> open_samples(std::span<const float> samples, int channels, int rate,
                                          const SoundChoice& choice) {
  return std::make_unique<Samples>(samples, channels, rate, choice);
}

}  // namespace gloam
