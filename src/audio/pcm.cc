#include "audio/pcm.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace gloam {
namespace {

constexpr float kFullScale = 32768;
constexpr int kMuLawBias = 132;
constexpr int kALawMask = 0x55;

// A G.711 byte is a sign, three bits of exponent and four of mantissa, some of which are sent inverted.
int expanded(unsigned char byte, PcmCoding coding) {
  const int code = byte ^ (coding == PcmCoding::kMuLaw ? 0xFF : kALawMask | 0x80);
  const int exponent = code >> 4 & 7;
  const int mantissa = code & 15;
  const int size = coding == PcmCoding::kMuLaw ? ((8 * mantissa + kMuLawBias) << exponent) - kMuLawBias
                   : exponent == 0             ? 16 * mantissa + 8
                                               : (16 * mantissa + 264) << (exponent - 1);
  return code >= 0x80 ? -size : size;
}

char compressed(int sample, PcmCoding coding) {
  const bool is_mu_law = coding == PcmCoding::kMuLaw;
  const auto size = static_cast<unsigned>(std::min(std::abs(sample) + (is_mu_law ? kMuLawBias : 0), 32767));
  const auto exponent = static_cast<unsigned>(std::bit_width(size >> 8));
  const unsigned mantissa = size >> (std::max(exponent, is_mu_law ? 0U : 1U) + 3) & 15;
  return static_cast<char>(((sample < 0 ? 0x80 : 0) | exponent << 4 | mantissa) ^
                           (is_mu_law ? 0xFF : kALawMask | 0x80));
}

}  // namespace

std::vector<float> from_pcm(std::string_view bytes, PcmCoding coding) {
  const bool is_linear = coding == PcmCoding::kLinear;
  std::vector<float> samples(bytes.size() / (is_linear ? 2 : 1));
  const auto byte = [&](std::size_t index) { return static_cast<unsigned char>(bytes[index]); };
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const int value =
        is_linear ? static_cast<std::int16_t>(byte(2 * i) | byte(2 * i + 1) << 8) : expanded(byte(i), coding);
    samples[i] = static_cast<float>(value) / kFullScale;
  }
  return samples;
}

std::string to_pcm(std::span<const float> samples, PcmCoding coding) {
  std::string bytes;
  for (const float sample : samples) {
    const auto value = static_cast<int>(std::lrint(std::clamp(sample * kFullScale, -kFullScale, kFullScale - 1)));
    if (coding == PcmCoding::kLinear) {
      bytes += {static_cast<char>(value), static_cast<char>(value >> 8)};
    } else {
      bytes += compressed(value, coding);
    }
  }
  return bytes;
}

}  // namespace gloam
