#include "audio/ffmpeg/rate_converter.h"

#include "audio/source.h"
#include "base/error.h"

extern "C" {
#include <libswresample/swresample.h>
}

namespace gloam {

RateConverter::RateConverter(Index from, Index to) {
  const AVChannelLayout mono{.order = AV_CHANNEL_ORDER_UNSPEC, .nb_channels = 1};
  SwrContext* context = nullptr;
  const int status = swr_alloc_set_opts2(&context, &mono, AV_SAMPLE_FMT_FLT, static_cast<int>(to), &mono,
                                         AV_SAMPLE_FMT_FLT, static_cast<int>(from), 0, nullptr);
  context_.reset(context, [](SwrContext* owned) { swr_free(&owned); });
  if (status < 0 || from < kLowestRate || from > kHighestRate || swr_init(context) < 0)
    fail("sound at {} Hz cannot be resampled", from);
}

std::vector<float> RateConverter::add(std::span<const float> samples) {
  return samples.empty() ? std::vector<float>() : convert(samples.data(), static_cast<int>(samples.size()));
}

std::vector<float> RateConverter::convert(const float* samples, int count) {
  std::vector<float> converted(std::max(1, swr_get_out_samples(context_.get(), count)));
  const auto* in = reinterpret_cast<const std::uint8_t*>(samples);
  auto* out = reinterpret_cast<std::uint8_t*>(converted.data());
  const int made =
      swr_convert(context_.get(), &out, static_cast<int>(converted.size()), samples != nullptr ? &in : nullptr, count);
  if (made < 0) fail("resampling failed");
  converted.resize(made);
  return converted;
}

std::vector<float> at_rate(std::span<const float> samples, Index from, Index to) {
  RateConverter converter(from, to);
  std::vector<float> converted = converter.add(samples);
  std::ranges::copy(converter.finish(), std::back_inserter(converted));
  return converted;
}

}  // namespace gloam
