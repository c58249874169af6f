#pragma once

#include <cstdint>
#include <functional>
#include <span>

namespace gloam {

// Fills its argument with standard normal values.
using Noise = std::function<void(std::span<float>)>;

// Every call starts from the seed, so a longer stretch begins as a shorter one did.
Noise seeded_noise(std::uint64_t seed);

}  // namespace gloam
