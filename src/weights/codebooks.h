// The codebooks of GGUF's IQ types, which are constants of the format. An entry stands for eight weights, or four.
#pragma once

#include <array>
#include <cstdint>

namespace gloam {

// An entry has a nibble for each weight: weight i in the low half of byte i, and weight 4 + i in the high half. Its
// upper three bits say which of the type's levels the weight has, and the lowest is left for a sign.
template <int Entries>
using Codebook = std::array<std::uint32_t, Entries>;

// `hex` has four digits for each entry, in which `Length` levels lie side by side from the lowest bit on.
template <int Entries, int Length>
constexpr Codebook<Entries> read_codebook(const char* hex) {
  constexpr int kBits = 16 / Length;
  Codebook<Entries> codebook{};
  for (std::uint32_t& entry : codebook) {
    std::uint32_t levels = 0;
    for (int digit = 0; digit < 4; ++digit, ++hex) levels = levels * 16 + (*hex <= '9' ? *hex - '0' : *hex - 'a' + 10);
    for (int i = 0; i < Length; ++i) entry |= (levels >> (kBits * i)) % (1 << kBits) << (i % 4 * 8 + i / 4 * 4 + 1);
  }
  return codebook;
}

extern const Codebook<2048> kIq1Codebook;
extern const Codebook<256> kIq2XxsCodebook;
extern const Codebook<512> kIq2XsCodebook;
extern const Codebook<1024> kIq2SCodebook;
extern const Codebook<256> kIq3XxsCodebook;
extern const Codebook<512> kIq3SCodebook;

}  // namespace gloam
