// Which channel of a recording was the loudest, and when. It takes a byte for each 50 ms.
#pragma once

#include <cstdint>
#include <vector>

#include "audio/source.h"

namespace gloam {

class ChannelLog {
 public:
  static constexpr Index kBlock = kSampleRate / 20;

  // The next frames, with their channels side by side.
  void add(std::span<const float> interleaved, Index channels);
  void add(int loudest, Index frames);

  int loudest(Index from, Index to) const;

 private:
  std::vector<std::uint8_t> blocks_;
  Index frames_ = 0;
};

}  // namespace gloam
