#include "audio/channel_log.h"

#include <map>

namespace gloam {

void ChannelLog::add(std::span<const float> interleaved, Index channels) {
  for (Index first = 0; first < std::ssize(interleaved); first += kBlock * channels) {
    const Index end = std::min(first + kBlock * channels, std::ssize(interleaved));
    std::vector<double> energies(channels);
    for (Index i = first; i < end && channels > 1; ++i) energies[i % channels] += interleaved[i] * interleaved[i];
    add(static_cast<int>(std::ranges::max_element(energies) - energies.begin()), (end - first) / channels);
  }
}

void ChannelLog::add(int loudest, Index frames) {
  frames_ += frames;
  blocks_.resize(ceil_div(frames_, kBlock), static_cast<std::uint8_t>(loudest));
}

int ChannelLog::loudest(Index from, Index to) const {
  std::map<int, Index> blocks = {{0, 0}};
  for (Index block = from / kBlock; block <= std::min((to - 1) / kBlock, std::ssize(blocks_) - 1); ++block)
    ++blocks[blocks_[block]];
  return std::ranges::max_element(blocks, {}, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace gloam
