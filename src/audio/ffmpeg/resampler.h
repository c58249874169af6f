// Decoded frames of any format into the one that the models hear.
#pragma once

#include <vector>

#include "audio/channel_log.h"
#include "audio/ffmpeg/interface.h"
#include "audio/source.h"

extern "C" {
#include <libswresample/swresample.h>
}

namespace gloam {

class Resampler {
 public:
  Resampler(Index rate, const SoundChoice& choice)
      : rate_(static_cast<int>(rate)), channel_(choice.channel), is_live_(choice.live) {}

  // Appends what is ready to `mono`. A frame's format may differ from the last one's.
  void add(const AVFrame& frame, std::vector<float>& mono);

  // Appends all that has been held back.
  void flush(std::vector<float>& mono);

  ChannelLog channel_log;

 private:
  struct Format {
    int rate = 0;
    int channels = 0;
    int sample_format = 0;
    int centre = -1;  // The channel that has a film's dialogue, if there is one.
    bool operator==(const Format&) const = default;
  };

  void open(Format format);
  void convert(const std::uint8_t* const* planes, int frames);

  void mix(std::span<const float> block, std::vector<float>& mono);

  int rate_;
  int channel_;
  bool is_live_;
  Format format_;
  Owned<SwrContext, swr_free> context_;
  std::vector<float> interleaved_;  // Resampled, and waiting to fill a block for the downmix.
};

}  // namespace gloam
