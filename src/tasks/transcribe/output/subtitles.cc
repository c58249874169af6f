#include "tasks/transcribe/output/subtitles.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "tasks/transcribe/words.h"
#include "text/pattern.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr double kShortestCueSeconds = 1;
constexpr double kLongestPassageSeconds = 30;
constexpr double kGapSeconds = 0.08;  // Two frames, so that the eye sees the change.

// Costs, against 1 for a break between any two words.
constexpr double kCueCost = 0.6;
constexpr double kLineCost = 0.1;
constexpr double kScrapCost = 1.5;

// A word that is longer than a line is broken where it has to be.
std::vector<Word> within_width(const Segment& segment, Index width) {
  std::vector<Word> parts;
  for (const Word& word : segment.words) {
    const auto time_at = [&](std::size_t byte) {
      return std::lerp(
          word.start, word.end,
          static_cast<double>(byte - word.first_byte) / static_cast<double>(word.end_byte - word.first_byte));
    };
    parts.push_back(word);
    Index used = 0;
    for (std::string_view rest = segment.text_of(word); !rest.empty();) {
      const std::size_t byte = word.end_byte - rest.size();
      const Index columns = display_width(utf8_of(take_character(rest)));
      used += columns;
      if (used <= width) continue;
      parts.back().end_byte = byte;
      parts.back().end = time_at(byte);
      parts.push_back({byte, word.end_byte, time_at(byte), word.end});
      used = columns;
    }
  }
  return parts;
}

class CueCutter {
 public:
  CueCutter(const Segment& segment, const SubtitleStyle& style, Index indent)
      : segment_(segment), style_(style), indent_(indent), words_(within_width(segment, style.line_width - indent)) {
    for (Index at = 0; at <= std::ssize(words_); ++at) break_costs_.push_back(cost_of_break(at));
    for (const Word& word : words_) {
      const std::size_t before = columns_.empty() ? 0 : words_[columns_.size() - 1].end_byte;
      const Index start =
          (columns_.empty() ? 0 : columns_.back().second) + display_width(segment.text_of({before, word.first_byte}));
      columns_.emplace_back(start, start + display_width(segment.text_of(word)));
    }
  }

  // The cheapest way to the end, by dynamic programming over the places between words.
  std::vector<Cue> cut() const {
    const Index count = std::ssize(words_);
    std::vector<Layout> best(count + 1, {kNever});
    best[count].cost = 0;
    for (Index from = count - 1; from >= 0; --from) {
      for (Index to = from + 1; to <= count && width(from, to) < style_.lines * (style_.line_width + 1); ++to) {
        if (to > from + 1 && words_[to - 1].end - words_[from].start > kLongestCueSeconds) break;
        Layout layout = lines_for(from, to, style_.lines, from == 0 ? indent_ : 0);
        const bool is_scrap = to - from < count && width(from, to) < style_.line_width / 4;
        layout.cost +=
            kCueCost + break_costs_[to] + (is_scrap ? kScrapCost : 0) + pauses_within(from, to) + best[to].cost;
        if (layout.cost < best[from].cost) best[from] = std::move(layout);
      }
    }
    std::vector<Cue> cues;
    for (Index from = 0; from < count;) {
      Cue& cue = cues.emplace_back(words_[from].start);
      for (const Index to : best[from].line_ends)
        cue.lines.emplace_back(segment_.text_of({words_[std::exchange(from, to)].first_byte, words_[to - 1].end_byte}));
      cue.end = std::min(words_[from - 1].end, cue.start + kLongestCueSeconds);
      cue.speaker = segment_.speaker;
    }
    return cues;
  }

 private:
  struct Layout {
    double cost;
    std::vector<Index> line_ends;
  };

  Index width(Index from, Index to) const { return columns_[to - 1].second - columns_[from].first; }
  double pause_before(Index at) const { return words_[at].start - words_[at - 1].end; }

  double cost_of_break(Index at) const {
    // English words that belong with the next, and those that start a phrase.
    static const Pattern kLeans(
        R"((?i)\A(?:an?|the|of|to|in|on|at|by|for|from|with|and|or|my|your|his|its|our|their|I|we|Mrs?\.|Dr\.)\z)");
    static const Pattern kLeads(
        R"((?i)\A(?:and|but|or|so|because|that|which|who|when|while|if|as|in|on|at|to|for|from|with|by)\z)");
    if (at == 0 || at == std::ssize(words_)) return 0;
    const std::string_view before = segment_.text_of(words_[at - 1]);
    if (ends_sentence(before)) return -0.3;
    if (ends_phrase(before)) return 0.1;
    const std::string_view after = segment_.text_of(words_[at]);
    const bool strands_a_word = ends_phrase(after) || ends_sentence(after);
    if (kLeans.occurs_in(before) || strands_a_word) return 2;
    return (kLeads.occurs_in(after) ? 0.6 : 1) - std::clamp(pause_before(at), 0.0, 0.5);
  }

  // Words should not stand on the screen long before they are said.
  double pauses_within(Index from, Index to) const {
    double cost = 0;
    for (Index at = from + 1; at < to; ++at) cost += 2 * std::max(pause_before(at) - 0.6, 0.0);
    return cost;
  }

  Layout lines_for(Index from, Index to, Index lines, Index indent) const {
    if (indent + width(from, to) <= style_.line_width) return {0, {to}};
    Layout best{kNever};
    if (indent + width(from, to) >= lines * (style_.line_width + 1)) return best;
    for (Index at = from + 1; at < to && lines > 1 && indent + width(from, at) <= style_.line_width; ++at) {
      Layout rest = lines_for(at, to, lines - 1, 0);
      if (rest.cost == kNever) continue;
      const Index uneven = std::abs(indent + width(from, at) - width(at, rest.line_ends[0]));
      rest.cost +=
          kLineCost + 0.5 * (break_costs_[at] + static_cast<double>(uneven) / static_cast<double>(style_.line_width));
      rest.line_ends.insert(rest.line_ends.begin(), at);
      if (rest.cost < best.cost) best = std::move(rest);
    }
    return best;
  }

  const Segment& segment_;
  const SubtitleStyle& style_;
  Index indent_;
  std::vector<Word> words_;
  std::vector<double> break_costs_;
  std::vector<std::pair<Index, Index>> columns_;  // Where each word starts and ends, were all on one line.
};

}  // namespace

std::vector<Cue> cues_of(Segment segment, const SubtitleStyle& style, Index indent) {
  if (segment.words.empty()) estimate_word_times(segment);
  return CueCutter(segment, style, indent).cut();
}

bool belong_together(const Segment& first, const Segment& second) {
  if (first.speaker != second.speaker || second.start - first.end > kShortestCueSeconds ||
      second.end - first.start > kLongestPassageSeconds)
    return false;
  // Where the model writes no punctuation, its segments are the only sign of phrases.
  return second.start - first.start < kShortestCueSeconds || (!ends_phrase(first.text) && ends_phrase(second.text));
}

double lingering_end(const Cue& cue, double next_start, const SubtitleStyle& style) {
  Index columns = 0;
  for (const std::string& line : cue.lines) columns += display_width(line);
  const double needed =
      std::clamp(static_cast<double>(columns) / style.reading_speed, kShortestCueSeconds, kLongestCueSeconds);
  return std::min(std::max(cue.end, cue.start + needed), next_start - kGapSeconds);
}

}  // namespace gloam
