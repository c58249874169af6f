// Samples as they travel without a file around them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gloam {

// 16-bit little-endian integers, and the two 8-bit codings of telephones (G.711).
enum class PcmCoding : std::uint8_t { kLinear, kMuLaw, kALaw };

// Half a sample at the end is left out.
std::vector<float> from_pcm(std::string_view bytes, PcmCoding coding = PcmCoding::kLinear);
std::string to_pcm(std::span<const float> samples, PcmCoding coding = PcmCoding::kLinear);

}  // namespace gloam
