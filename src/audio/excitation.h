// The parts of the HiFT vocoder that have no weights: its harmonics, and its short Fourier transforms.
#pragma once

#include "audio/voice_spectra.h"

namespace gloam {

inline constexpr Index kHarmonicCount = 9;
inline constexpr Index kSpectrumHop = 4;

// Takes the pitch of each frame in Hz, and standard normal noise [samples, 9], which it turns into the harmonics.
void excite(std::span<const float> pitch, Matrix& noise);

// [samples / 4 + 1, 18]: the real parts of 9 bins, and then the imaginary.
Matrix short_spectrum(std::span<const float> samples);

// The way back, from rows of 9 log magnitudes and 9 values whose sines are the phases.
std::vector<float> samples_from_spectrum(const Matrix& spectrum);

}  // namespace gloam
