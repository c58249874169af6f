#include "tasks/transcribe/diarizer.h"

#include <cmath>

#include "tasks/transcribe/words.h"

namespace gloam {
namespace {

constexpr Index kVoiceHop = kSampleRate / 2;
constexpr Index kBridgedPause = kSampleRate / 2;

// What a change of speaker costs, in seconds times likeness. It is cheap at a pause or at the end of a phrase.
constexpr double kChangeAtBreak = 0.02;
constexpr double kChangeElsewhere = 0.1;
constexpr double kBreakSeconds = 0.2;
constexpr double kChannelMerit = 0.3;

// Runs of speech with no long pause.
std::vector<std::pair<Index, Index>> stretches_of(const Piece& piece) {
  std::vector<std::pair<Index, Index>> stretches;
  for (Index at = 0; at < piece.size(); at += kStepSamples) {
    if (!piece.step_at(at).is_speech) continue;
    if (stretches.empty() || at - stretches.back().second >= kBridgedPause) stretches.emplace_back(at, at);
    stretches.back().second = std::min(at + kStepSamples, piece.size());
  }
  return stretches;
}

// The segment in parts, each with the speaker that makes the best path through its words. merit(word, speaker) says
// how well a second of that word suits a speaker.
std::vector<std::pair<Segment, Index>> turns_in(const Segment& segment, Index speakers,
                                                const std::function<double(const Word&, Index)>& merit) {
  const std::vector<Word>& words = segment.words;
  std::vector<double> best(speakers);
  std::vector<std::vector<Index>> came_from;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const bool at_break =
        i > 0 && (words[i].start - words[i - 1].end >= kBreakSeconds || ends_phrase(segment.text_of(words[i - 1])));
    const Index leader = std::ranges::max_element(best) - best.begin();
    const double changed = best[leader] - (at_break ? kChangeAtBreak : kChangeElsewhere);
    came_from.emplace_back();
    for (Index speaker = 0; speaker < speakers; ++speaker) {
      came_from.back().push_back(changed > best[speaker] ? leader : speaker);
      best[speaker] =
          std::max(best[speaker], changed) + (words[i].end - words[i].start + 0.01) * merit(words[i], speaker);
    }
  }
  std::vector<std::pair<Segment, Index>> turns;
  Index speaker = std::ranges::max_element(best) - best.begin();
  for (std::size_t end = words.size(), i = end; i-- > 0;) {
    if (i > 0 && came_from[i][speaker] == speaker) continue;
    turns.emplace(turns.begin(), part_of(segment, i, std::exchange(end, i)), speaker);
    speaker = came_from[i][speaker];
  }
  return turns;
}

std::string letter_of(Index speaker) { return {static_cast<char>('A' + std::min(speaker, kMostSpeakers - 1))}; }

}  // namespace

void Diarizer::listen(const Piece& piece, Watcher& watcher) {
  const std::size_t first = prints_.size();
  std::vector<float> windows;
  for (const auto& [from, to] : stretches_of(piece)) {
    const Index length = std::min(to - from, kVoiceWindow);
    const Index hops = ceil_div(to - from - length, kVoiceHop);
    for (Index hop = 0; hop <= hops; ++hop) {
      const Index start = from + (to - from - length) * hop / std::max<Index>(hops, 1);
      // A short stretch is repeated to fill its window.
      for (Index i = 0; i < kVoiceWindow; ++i) windows.push_back(piece.samples[start + i % length]);
      const auto [begins, ends] = piece.in_recording(start, start + length);
      prints_.push_back({begins, ends});
    }
  }
  if (windows.empty()) return;
  const Matrix embeddings = encoder_.embed({windows, kVoiceWindow}, watcher);
  for (Index row = 0; row < embeddings.rows; ++row)
    prints_[first + row].embedding.assign(embeddings.row(row), embeddings.row(row + 1));
}

void Diarizer::adopt(std::vector<std::vector<float>> centres) {
  std::multimap<float, std::pair<std::size_t, Index>, std::greater<>> matches;
  for (std::size_t now = 0; now < centres.size(); ++now) {
    for (const auto& [letter, voice] : first_voices_)
      matches.emplace(likeness(centres[now], voice), std::pair(now, letter));
  }
  letters_.assign(centres.size(), -1);
  for (const auto& [alike, match] : matches) {
    if (letters_[match.first] < 0 && std::ranges::count(letters_, match.second) == 0)
      letters_[match.first] = match.second;
  }
  centres_ = std::move(centres);
}

std::vector<Segment> Diarizer::label(std::span<const Segment> segments, bool has_heard_all) {
  // Some of a given count may not have spoken yet.
  auto centres = speaker_centres(prints_, has_heard_all ? count_ : 0, encoder_.most_likeness());
  if (count_ > 0 && std::ssize(centres) > count_) centres = speaker_centres(prints_, count_, encoder_.most_likeness());
  adopt(std::move(centres));
  if (centres_.empty()) letters_ = {0};
  const auto merit = [&](const Word& word, Index speaker) -> double {
    if (centres_.size() < 2) return 0;
    const auto middle = [](const auto& span) { return (span.start + span.end) / 2; };
    // Of the two windows on either side, one that holds the word, and then the nearer.
    const auto distance = [&](const VoicePrint& print) {
      return std::pair(middle(word) < print.start || middle(word) > print.end, std::abs(middle(print) - middle(word)));
    };
    auto print = std::ranges::lower_bound(prints_, middle(word), {}, middle);
    if (print == prints_.end() || (print != prints_.begin() && distance(print[-1]) < distance(*print))) --print;
    return likeness(print->embedding, centres_[speaker]);
  };
  std::vector<Segment> labelled;
  for (const Segment& segment : segments) {
    for (auto& [turn, speaker] : turns_in(segment, std::ssize(letters_), merit)) {
      for (Index letter = 0; letters_[speaker] < 0; ++letter) {
        if (std::ranges::count(letters_, letter) == 0) letters_[speaker] = letter;
      }
      if (!centres_.empty()) first_voices_.try_emplace(letters_[speaker], centres_[speaker]);
      turn.speaker = letter_of(letters_[speaker]);
      labelled.push_back(std::move(turn));
    }
  }
  return labelled;
}

std::vector<Segment> label_by_channel(const Segment& segment, const AudioSource& source) {
  const auto merit = [&](const Word& word, Index channel) {
    return source.loudest_channel(samples_in(word.start), samples_in(word.end)) == channel ? kChannelMerit : 0;
  };
  std::vector<Segment> labelled;
  for (auto& [turn, channel] : turns_in(segment, kMostSpeakers, merit)) {
    turn.speaker = letter_of(channel);
    labelled.push_back(std::move(turn));
  }
  return labelled;
}

}  // namespace gloam
