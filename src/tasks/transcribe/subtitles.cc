#include "tasks/transcribe/subtitles.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "text/unicode.h"

namespace gloam {
namespace {

constexpr std::u32string_view kClosingMarks = U",.;:!?，。、；：！？）」』》”’";
constexpr double kColumnsForPunctuation = 12;  // How far from an even split a break may move to follow a mark.

// A place where a line may end.
struct Break {
  std::size_t byte;
  Index column;
  bool after_punctuation;
};

bool is_closing(std::int32_t character) {
  return kClosingMarks.find(static_cast<char32_t>(character)) != std::u32string_view::npos;
}

// With the start and the end of the text. A word that is longer than a line is broken where it has to be.
std::vector<Break> breaks_in(std::string_view text) {
  std::vector<Break> breaks = {{0, 0, false}};
  Index column = 0;
  std::int32_t previous = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t byte = text.size() - rest.size();
    const std::int32_t character = take_character(rest);
    const Index width = display_width(utf8_of(character));
    const bool unspaced =
        (is_unspaced(previous) || is_unspaced(character)) && !is_closing(character) && previous != ' ';
    const bool overlong = column + width - breaks.back().column > kCueLineColumns;
    if (byte > 0 && width > 0 && (character == ' ' || unspaced || overlong))
      breaks.push_back({byte, column, is_closing(previous)});
    column += width;
    previous = character;
  }
  breaks.push_back({text.size(), column, true});
  return breaks;
}

class CueCutter {
 public:
  explicit CueCutter(const Segment& segment) : segment_(segment), breaks_(breaks_in(segment.text)) {}

  std::vector<Cue> cut() const {
    const Index last = std::ssize(breaks_) - 1;
    const double seconds_per_column = (segment_.end - segment_.start) / std::max(1.0, width(0, last));
    const double widest = std::min(2.0 * kCueLineColumns, kLongestCueSeconds / std::max(seconds_per_column, 1e-9));
    std::vector<Cue> cues;
    for (Index from = 0, to = 0; from < last; from = to) {
      const auto fits = [&](Index end) {
        return end == from + 1 || (width(from, end) <= widest && line_break(from, end) > 0);
      };
      const double even_share = width(from, last) / std::max(2.0, std::ceil(width(from, last) / widest));
      to = fits(last) ? last : best_break(from, last, even_share, fits);
      const double start = segment_.start + width(0, from) * seconds_per_column;
      const double end = to == last ? segment_.end : segment_.start + width(0, to) * seconds_per_column;
      Cue& cue = cues.emplace_back(start, std::min(end, start + kLongestCueSeconds));
      const Index middle = to == from + 1 ? to : line_break(from, to);
      cue.lines.push_back(text(from, middle));
      if (middle < to) cue.lines.push_back(text(middle, to));
    }
    return cues;
  }

 private:
  double width(Index from, Index to) const { return static_cast<double>(breaks_[to].column - breaks_[from].column); }

  std::string text(Index from, Index to) const {
    return std::string(
        trim(std::string_view(segment_.text).substr(breaks_[from].byte, breaks_[to].byte - breaks_[from].byte)));
  }

  // The allowed break between two others that is nearest to `target` columns after the first, or 0 if there is none.
  template <class Allowed>
  Index best_break(Index from, Index to, double target, const Allowed& allowed) const {
    Index best = 0;
    double least_cost = std::numeric_limits<double>::infinity();
    for (Index at = from + 1; at < to; ++at) {
      const double cost =
          std::abs(width(from, at) - target) - (breaks_[at].after_punctuation ? kColumnsForPunctuation : 0);
      if (cost >= least_cost || !allowed(at)) continue;
      least_cost = cost;
      best = at;
    }
    return best;
  }

  // Where the first line of a cue ends, or 0 if two lines cannot hold it.
  Index line_break(Index from, Index to) const {
    if (width(from, to) <= kCueLineColumns) return to;
    return best_break(from, to, width(from, to) / 2,
                      [&](Index at) { return std::max(width(from, at), width(at, to)) <= kCueLineColumns; });
  }

  const Segment& segment_;
  std::vector<Break> breaks_;
};

}  // namespace

std::vector<Cue> cues_of(const Segment& segment) { return CueCutter(segment).cut(); }

}  // namespace gloam
