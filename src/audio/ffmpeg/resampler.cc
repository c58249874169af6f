#include "audio/ffmpeg/resampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "audio/downmix.h"
#include "base/error.h"

namespace gloam {
namespace {

constexpr Index kDownmixFrames = kSampleRate / 2;

// Float files may pass full scale, even by the 2^31 of integers stored unscaled. Squares of this still fit a float.
constexpr float kLoudestSample = 1e12F;

constexpr float kSurroundShare = 0.25F;  // Of the centre's weight, for music and effects.

int centre_of(const AVChannelLayout& layout) {
  if (layout.nb_channels < 5) return -1;
  // A file that names no channels has 5.1 and 7.1 in the usual order.
  if (layout.order == AV_CHANNEL_ORDER_UNSPEC) return layout.nb_channels == 6 || layout.nb_channels == 8 ? 2 : -1;
  return av_channel_layout_index_from_channel(&layout, AV_CHAN_FRONT_CENTER);
}

}  // namespace

void Resampler::add(const AVFrame& frame, std::vector<float>& mono) {
  if (const Format format{frame.sample_rate, frame.ch_layout.nb_channels, frame.format, centre_of(frame.ch_layout)};
      format != format_) {
    flush(mono);
    open(format);
  }
  convert(frame.extended_data, frame.nb_samples);
  const Index block = (is_live_ ? ChannelLog::kBlock : kDownmixFrames) * format_.channels;
  Index used = 0;
  for (; used + block <= std::ssize(interleaved_); used += block) {
    mix(std::span(interleaved_).subspan(used, block), mono);
  }
  interleaved_.erase(interleaved_.begin(), interleaved_.begin() + used);
}

void Resampler::flush(std::vector<float>& mono) {
  if (!context_) return;
  convert(nullptr, 0);
  mix(interleaved_, mono);
  interleaved_.clear();
  context_.reset();
  format_ = {};
}

void Resampler::mix(std::span<const float> block, std::vector<float>& mono) {
  channel_log.add(block, format_.channels);
  if (channel_ == 0 && format_.centre < 0) return downmix(block, format_.channels, mono);
  for (; !block.empty(); block = block.subspan(format_.channels)) {
    const float all = std::accumulate(block.begin(), block.begin() + format_.channels, 0.0F);
    mono.push_back(channel_ > 0 ? block[channel_ - 1] : std::lerp(block[format_.centre], all, kSurroundShare));
  }
}

void Resampler::open(Format format) {
  if (channel_ > format.channels) fail("there is no channel {}; the sound has {}", channel_, format.channels);
  // The channels are kept apart and unnamed, so that the resampler does not mix them by its own rules.
  const AVChannelLayout layout{.order = AV_CHANNEL_ORDER_UNSPEC, .nb_channels = format.channels};
  SwrContext* context = nullptr;
  const int status = swr_alloc_set_opts2(&context, &layout, AV_SAMPLE_FMT_FLT, rate_, &layout,
                                         static_cast<AVSampleFormat>(format.sample_format), format.rate, 0, nullptr);
  context_.reset(context);
  if (status < 0 || format.rate < kLowestRate || format.rate > kHighestRate || swr_init(context) < 0) {
    fail("{} channels at {} Hz cannot be resampled", format.channels, format.rate);
  }
  format_ = format;
}

void Resampler::convert(const std::uint8_t* const* planes, int frames) {
  const Index held = std::ssize(interleaved_);
  const int room = std::max(0, swr_get_out_samples(context_.get(), frames));
  interleaved_.resize(held + Index{room} * format_.channels);
  auto* out = reinterpret_cast<std::uint8_t*>(interleaved_.data() + held);
  const int made = swr_convert(context_.get(), &out, room, planes, frames);
  if (made < 0) fail("resampling failed");
  interleaved_.resize(held + Index{made} * format_.channels);
  for (float& sample : std::span(interleaved_).subspan(held)) {
    if (!(std::abs(sample) <= kLoudestSample)) sample = 0;
  }
}

}  // namespace gloam
