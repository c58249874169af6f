#include "audio/splitter.h"

#include <algorithm>
#include <utility>

#include "audio/loudness.h"

namespace gloam {
namespace {

// Models mishear a scrap of sound, so a cut leaves at least this much after it.
constexpr Index kShortestTail = 2 * kSampleRate;

}  // namespace

std::optional<Piece> Splitter::next() {
  const Index held = ahead_.size();
  ahead_.samples.resize(kWindowSamples + kShortestTail);
  ahead_.samples.resize(held + source_.read(std::span(ahead_.samples).subspan(held)));
  if (ahead_.samples.empty()) return std::nullopt;

  Index cut = ahead_.size();
  if (cut > kWindowSamples) cut = Loudness(ahead_.samples).quietest_point(kWindowSamples / 2, cut - kShortestTail);
  Piece piece = ahead_.part(0, cut);
  ahead_.samples.erase(ahead_.samples.begin(), ahead_.samples.begin() + cut);
  ahead_.start += cut;
  return piece;
}

}  // namespace gloam
