#include "tasks/transcribe/recognition.h"

#include <cmath>
#include <numeric>
#include <random>

#include "audio/loudness.h"
#include "tasks/transcribe/repetition.h"
#include "tasks/transcribe/words.h"

namespace gloam {
namespace {

// Fast English is 6 tokens a second, and scripts that take several tokens for a letter reach about 25.
constexpr double kTokenCapPerSecond = 30;
constexpr Index kTokenCapBase = 48;

constexpr int kMostDepth = 3;
constexpr Index kShortestToSplit = 4 * kSampleRate;
constexpr Index kGapMargin = kSampleRate / 5;
constexpr Index kLongestEcho = 3 * kSampleRate;

// Speech that is quieter than this root mean square is raised to it.
constexpr double kLeastLevel = 0.01;

void level(Piece& piece) {
  const double sum = std::inner_product(piece.samples.begin(), piece.samples.end(), piece.samples.begin(), 1e-12);
  const double gain = kLeastLevel / std::sqrt(sum / static_cast<double>(piece.size()));
  if (gain > 1) std::ranges::for_each(piece.samples, [&](float& sample) { sample *= static_cast<float>(gain); });
}

}  // namespace

Recognition::Recognition(Recogniser recogniser, const TranscribeOptions& options, std::string name, Watcher& watcher)
    : recogniser_(std::move(recogniser)),
      options_(options),
      name_(std::move(name)),
      watcher_(watcher),
      sampling_{.temperature = options.temperature, .seed = options.seed.value_or(std::random_device()())} {}

Recognition::~Recognition() {
  for (const Hearing& hearing : hearings_) recogniser_.scheduler.cancel(hearing.ticket);
}

// However full others have made the batch, each recording has a place in it.
bool Recognition::has_room() const {
  return decoding_ == 0 ||
         (recogniser_.scheduler.pending() < recogniser_.batch && !(recogniser_.in_waves && batch_begun_));
}

bool Recognition::wants_piece() const {
  // Finished pieces wait for those before them, so their number is bounded too.
  return has_room() && std::ssize(hearings_) == decoding_ && std::ssize(jobs_) < 2 * recogniser_.batch;
}

void Recognition::add(Piece piece, bool is_provisional) {
  Job& job = jobs_.emplace_back();
  job.result = {std::move(piece), is_provisional};
  if (job.result.piece.speech_between(0, job.result.piece.size()) == 0 ||
      Loudness(job.result.piece.samples).is_silent())
    return;
  ++job.hearings;
  hearings_.push_back({&job, {job.result.piece}});
}

void Recognition::advance() {
  const auto decoded = std::ranges::find_if(hearings_, [](const Hearing& each) { return each.generation.has_value(); });
  const auto waiting = std::ranges::find(hearings_, 0, &Hearing::ticket);
  if (decoded != hearings_.end()) {
    Generation generation = decoded->generation.value_or(Generation());
    conclude(*decoded, generation);
    --decoded->job->hearings;
    hearings_.erase(decoded);
  } else if (waiting != hearings_.end() && has_room()) {
    start(*waiting);
  } else if (decoding_ > 0) {
    recogniser_.scheduler.step(watcher_);
    batch_begun_ = decoding_ > 0;
  }
}

std::optional<RecognisedPiece> Recognition::take() {
  if (jobs_.empty() || jobs_.front().hearings > 0) return std::nullopt;
  RecognisedPiece result = std::move(jobs_.front().result);
  jobs_.pop_front();
  std::ranges::stable_sort(result.segments, {}, &Segment::start);
  return result;
}

Tokens Recognition::words_among(std::span<const TokenId> tokens) const {
  Tokens words;
  std::ranges::copy_if(tokens, std::back_inserter(words),
                       [&](TokenId token) { return recogniser_.protocol->is_word(token); });
  return words;
}

void Recognition::start(Hearing& hearing) {
  Piece& piece = hearing.decoding.piece;
  if (options_.detects_speech) level(piece);
  hearing.rows = recogniser_.hear(piece.samples);
  if (hearing.depth == 0) hearing.job->result.rows = hearing.rows;
  const Index usual_cap = kTokenCapBase + static_cast<Index>(kTokenCapPerSecond * seconds_of(piece.size()));
  Request request{.prompt = recogniser_.protocol->prompt(hearing.rows.rows),
                  .audio = hearing.rows,
                  .max_tokens = options_.max_tokens > 0 ? options_.max_tokens : usual_cap,
                  .sampling = sampling_,
                  .beams = options_.beams,
                  .keeps_log_probabilities = true};
  request.process_logits = [this, &hearing](std::span<const TokenId> generated, Logits& logits) {
    recogniser_.hot_words.bias(generated, logits);
    recogniser_.protocol->process_logits(generated, logits, hearing.decoding);
  };
  request.on_token = [this](std::span<const TokenId> generated, Logits& /*logits*/) {
    return !length_without_loop(words_among(generated));
  };
  request.on_finish = [this, &hearing](Generation generation) {
    hearing.generation = std::move(generation);
    --decoding_;
  };
  hearing.ticket = recogniser_.scheduler.submit(std::move(request));
  ++decoding_;
}

void Recognition::conclude(Hearing& hearing, Generation& generation) {
  const Piece& piece = hearing.decoding.piece;
  const std::size_t length = generation.tokens.size();
  if (generation.finish == Finish::kStopped) {
    const Tokens words = words_among(generation.tokens);
    for (Index surplus = std::ssize(words) - length_without_loop(words).value_or(0); surplus > 0;
         generation.tokens.pop_back())
      surplus -= recogniser_.protocol->is_word(generation.tokens.back()) ? 1 : 0;
  }
  Verdict verdict = judge(generation, *recogniser_.protocol, hearing.decoding);
  const bool looped = verdict.loops || generation.finish == Finish::kStopped;
  const bool failed = looped || generation.finish == Finish::kLength;

  const bool may_go_on = hearing.depth < kMostDepth && !hearing.job->result.is_provisional;
  // A translation is seldom confident, and half a sentence translates worse than the whole.
  std::erase_if(verdict.gaps, [&](Verdict::Gap& gap) {
    if (!options_.translates || gap.doubtful.empty()) return false;
    std::ranges::move(gap.doubtful, std::back_inserter(verdict.sound));
    return true;
  });
  const bool all_in_doubt = verdict.sound.empty() && !verdict.gaps.empty();
  const std::optional<Index> jump = options_.detects_speech ? piece.jump_in_level() : std::nullopt;
  if (may_go_on && piece.size() >= kShortestToSplit &&
      (jump || failed || all_in_doubt || (hearing.decoding.may_mix_languages && hearing.depth < 2))) {
    // A failure needs shorter pieces, but a change of language may be anywhere.
    const Index margin = piece.size() / (failed ? 3 : 6);
    const Index cut = jump ? *jump : piece.best_pause(margin, piece.size() - margin);
    for (const auto& [from, to] : {std::pair{Index{0}, cut}, {cut, piece.size()}}) {
      Hearing& again = hear_again(hearing, from, to);
      if (jump) again.decoding.piece.believe_if_long();
    }
    return;
  }
  if (failed)
    warn_of(hearing, 0, piece.size(),
            looped ? "the model kept repeating itself" : fmt::format("the model reached its cap of {} tokens", length));

  for (Verdict::Gap& gap : verdict.gaps) {
    if (may_go_on && !failed && !all_in_doubt) {
      const auto [from, to] = piece.speech_within(gap.from, gap.to);
      // A timestamp may fall inside a word, so a cut in the midst of speech looks for a quiet place a little before it.
      const Index start = from > gap.from || from == 0
                              ? std::max(gap.from, from - kGapMargin)
                              : Loudness(piece.samples).quietest_point(std::max<Index>(from - 2 * kGapMargin, 0), from);
      Hearing& again = hear_again(hearing, start, std::min(gap.to, to + kGapMargin));
      again.fills_gap = gap.doubtful.empty();
      again.fallback = std::move(gap.doubtful);
      for (Segment& segment : again.fallback) shift(segment, seconds_of(hearing.offset - again.offset));
    } else if (!gap.doubtful.empty()) {
      std::ranges::move(gap.doubtful, std::back_inserter(verdict.sound));
    } else if (!failed && hearing.fallback.empty() && options_.detects_speech) {
      warn_of(hearing, gap.from, gap.to, "there seems to be speech in which the model found no words");
    }
  }
  keep(hearing, verdict.sound.empty() ? std::move(hearing.fallback) : std::move(verdict.sound));
}

Recognition::Hearing& Recognition::hear_again(const Hearing& hearing, Index from, Index to) {
  ++hearing.job->hearings;
  const Decoding decoding{
      .piece = hearing.decoding.piece.part(from, to), .language = hearing.decoding.language, .is_first_hearing = false};
  return hearings_.emplace_back(hearing.job, decoding, hearing.offset + from / kStepSamples * kStepSamples,
                                hearing.depth + 1);
}

void Recognition::keep(const Hearing& hearing, std::vector<Segment> segments) const {
  std::vector<Segment>& kept = hearing.job->result.segments;
  const double offset = seconds_of(hearing.offset);
  const double end = offset + seconds_of(hearing.decoding.piece.size());
  // A short gap may only be a wrong timestamp, and then its words are in a neighbour already.
  if (hearing.fills_gap && hearing.decoding.piece.size() <= kLongestEcho) {
    std::erase_if(segments, [&](const Segment& segment) {
      return std::ranges::any_of(kept, [&, said = audible_form(segment.text)](const Segment& other) {
        return (other.end > offset - 1 && other.start < offset && audible_form(other.text).ends_with(said)) ||
               (other.start < end + 1 && other.end > end && audible_form(other.text).starts_with(said));
      });
    });
  }
  std::ranges::stable_sort(segments, {}, &Segment::start);
  if (recogniser_.on_hearing && !segments.empty() && !hearing.job->result.is_provisional)
    recogniser_.on_hearing(hearing.decoding.piece, hearing.rows, segments);
  for (Segment& segment : segments) shift(kept.emplace_back(std::move(segment)), offset);
}

void Recognition::warn_of(const Hearing& hearing, Index from, Index to, std::string_view problem) {
  if (hearing.job->result.is_provisional) return;
  const auto [start, end] = hearing.decoding.piece.in_recording(from, to);
  watcher_.warn(
      fmt::format("{}: from {:.1f} s to {:.1f} s {}, so the text there may be incomplete", name_, start, end, problem));
}

}  // namespace gloam
