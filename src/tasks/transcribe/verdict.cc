#include "tasks/transcribe/verdict.h"

#include <numeric>

#include "tasks/transcribe/words.h"
#include "text/unicode.h"

namespace gloam {
namespace {

// Whisper's authors' rule: a piece holds no speech if the model says so, unless it is also sure of its words.
constexpr double kNoSpeech = 0.6;
constexpr double kConfident = -1;
// Where the detector has doubts too, the model must have none.
constexpr double kNoSpeechIfUnsure = 0.3;
constexpr double kConfidentIfUnsure = -0.6;

constexpr Index kTimestampSlack = kSampleRate / 2;
constexpr Index kShortestGap = kSampleRate * 7 / 10;  // Of speech.
constexpr Index kLoopTurns = 5;

// A model that skips a sentence often stretches a neighbour over it. Ordinary speech has 15 columns a second in
// English, and 9 in Chinese. A wrong suspicion costs only time.
constexpr double kFewestColumns = 10;
constexpr double kFewestUnspacedColumns = 5;
// A shorter segment may be one slow word, so it is excused as much speech as would make no gap.
constexpr double kSecondsToJudgeRate = 4;

double mean_of(std::span<const float> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) /
         static_cast<double>(std::max<std::size_t>(values.size(), 1));
}

bool has_too_few_words(const Segment& segment, double seconds) {
  std::string_view text = segment.text;
  const double fewest = is_unspaced(take_character(text)) ? kFewestUnspacedColumns : kFewestColumns;
  const double excused = seconds < kSecondsToJudgeRate ? seconds_of(kShortestGap) : 0;
  return static_cast<double>(display_width(segment.text)) < fewest * (seconds - excused);
}

bool cut_loops(std::vector<Segment>& segments) {
  const std::size_t count = segments.size();
  for (auto first = segments.begin(); first != segments.end(); ++first) {
    const auto differs = [said = audible_form(first->text)](const Segment& other) {
      return audible_form(other.text) != said;
    };
    if (const auto end = std::find_if(first, segments.end(), differs); end - first >= kLoopTurns)
      segments.erase(first + 1, end);
  }
  return segments.size() < count;
}

}  // namespace

Verdict judge(const Generation& generation, const Protocol& protocol, const Decoding& decoding) {
  const Piece& piece = decoding.piece;
  const double mean = mean_of(generation.log_probabilities);
  std::vector<Segment> segments = protocol.read(generation.tokens, decoding);
  if (decoding.no_speech_probability > kNoSpeech && mean < kConfident) segments.clear();
  Verdict verdict{.loops = cut_loops(segments)};

  Verdict::Gap gap{0, 0};
  const auto close_gap = [&](Index at) {
    gap.to = at;
    const bool has_speech = piece.speech_between(gap.from, at) >= kShortestGap && piece.is_sure_between(gap.from, at);
    // A sentence that breaks off at a gap is heard again with it, or its last word would fall between the two.
    if (has_speech && verdict.sound.size() > 1 && !ends_phrase(verdict.sound.back().text)) {
      gap.from = samples_in(verdict.sound.back().start);
      gap.doubtful.insert(gap.doubtful.begin(), std::move(verdict.sound.back()));
      verdict.sound.pop_back();
    }
    if (has_speech) verdict.gaps.push_back(gap);
    if (!has_speech) std::ranges::move(gap.doubtful, std::back_inserter(verdict.sound));
  };
  for (auto token = generation.tokens.begin(); Segment& segment : segments) {
    token = std::search(token, generation.tokens.end(), segment.tokens.begin(), segment.tokens.end());
    std::vector<float> of_words;
    for (std::size_t left = segment.tokens.size(); left > 0 && token != generation.tokens.end(); --left, ++token) {
      if (protocol.is_word(*token)) of_words.push_back(generation.log_probabilities[token - generation.tokens.begin()]);
    }
    const auto [from, to] = piece.speech_within(samples_in(segment.start), samples_in(segment.end));
    const Index near = std::max<Index>(from - kTimestampSlack, 0);
    const Index far = std::min(to + kTimestampSlack, piece.size());
    const bool is_trusted =
        mean_of(of_words) > kConfidentIfUnsure && decoding.no_speech_probability < kNoSpeechIfUnsure;
    if (piece.speech_between(near, far) == 0 || (!piece.is_sure_between(near, far) && !is_trusted)) continue;

    segment.start = seconds_of(from);
    segment.end = seconds_of(to);
    segment.mean_log_probability = mean;
    segment.no_speech_probability = decoding.no_speech_probability;
    segment.language = decoding.language;
    if (mean_of(of_words) < kConfident || has_too_few_words(segment, seconds_of(piece.speech_between(from, to)))) {
      gap.doubtful.push_back(std::move(segment));
      continue;
    }
    close_gap(from);
    gap = {to, to};
    verdict.sound.push_back(std::move(segment));
  }
  close_gap(piece.size());
  return verdict;
}

}  // namespace gloam
