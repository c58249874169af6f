#include "tasks/transcribe/transcription.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "tasks/transcribe/repetition.h"

namespace gloam {
namespace {

// Fast English is 6 tokens a second, and scripts that take several tokens for a letter reach about 25.
constexpr double kTokenCapPerSecond = 30;
constexpr Index kTokenCapBase = 48;

constexpr int kMaxSplits = 3;
constexpr Index kShortestToSplit = 4 * kSampleRate;

// Input that takes longer than this to yield a piece is live, and text that is ready should not wait for more of it.
constexpr std::chrono::seconds kLiveInputDelay{2};

}  // namespace

Transcription::Transcription(Recogniser recogniser, AudioSource& source, std::string name, SegmentSink sink,
                             Watcher& watcher)
    : recogniser_(std::move(recogniser)),
      name_(std::move(name)),
      watcher_(watcher),
      source_(source),
      splitter_(source),
      sink_(std::move(sink)) {
  watcher_.progress(name_, 0, source_.expected_seconds().value_or(0));
}

Transcription::~Transcription() {
  for (const Attempt& attempt : attempts_) recogniser_.scheduler.cancel(attempt.ticket);
}

bool Transcription::advance() {
  const auto waiting = std::ranges::find(attempts_, false, &Attempt::started);
  // Finished pieces wait for those before them, so their number is bounded too.
  const bool may_read = more_ && std::ssize(attempts_) < 2 * recogniser_.batch && (!live_ || attempts_.empty());
  if (has_room() && waiting != attempts_.end()) {
    start(waiting);
  } else if (has_room() && may_read) {
    read_piece();
  } else if (decoding_ > 0) {
    recogniser_.scheduler.step(watcher_);
    batch_begun_ = decoding_ > 0;
  }
  for (; !attempts_.empty() && attempts_.front().finished; attempts_.pop_front()) {
    const Attempt& attempt = attempts_.front();
    std::ranges::for_each(attempt.segments, sink_);
    const double done = seconds_of(attempt.piece.start + attempt.decoding.samples);
    const double expected = source_.expected_seconds().value_or(0);
    watcher_.progress(name_, done, done < expected ? expected : 0);
  }
  if (more_ || !attempts_.empty()) return true;
  watcher_.progress(name_, 1, 1);
  return false;
}

RecordingSummary Transcription::summary() const {
  const Language* language = recogniser_.protocol->language();
  return {seconds_of(length_), std::string(language != nullptr ? language->name : "unknown")};
}

// However full others have made the batch, each recording has a place in it.
bool Transcription::has_room() const {
  return decoding_ == 0 ||
         (recogniser_.scheduler.pending() < recogniser_.batch && !(recogniser_.in_waves && batch_begun_));
}

void Transcription::read_piece() {
  const auto asked = std::chrono::steady_clock::now();
  std::optional<Piece> piece = splitter_.next();
  live_ = std::chrono::steady_clock::now() - asked > kLiveInputDelay;
  more_ = piece.has_value();
  if (piece) length_ += attempts_.emplace_back(std::move(*piece)).piece.size();
}

void Transcription::start(Place attempt) {
  attempt->started = true;
  const Index samples = attempt->decoding.samples = attempt->piece.size();
  attempt->decoding.loudness = Loudness(attempt->piece.samples);
  if (attempt->decoding.loudness.is_silent()) {
    attempt->finished = true;
    attempt->piece.samples = std::vector<float>();
    return;
  }
  Request request{.audio = recogniser_.hear(attempt->piece.samples),
                  .max_tokens = recogniser_.max_tokens,
                  .sampling = recogniser_.sampling};
  request.prompt = recogniser_.protocol->prompt(request.audio.rows);
  if (request.max_tokens == 0)
    request.max_tokens = kTokenCapBase + static_cast<Index>(kTokenCapPerSecond * seconds_of(samples));
  request.process_logits = [this, attempt](std::span<const TokenId> generated, Logits& logits) {
    recogniser_.hot_words.bias(generated, logits);
    recogniser_.protocol->process_logits(generated, logits, attempt->decoding);
  };
  request.on_token = [this, attempt](std::span<const TokenId> generated, Logits& logits) {
    return observe(*attempt, generated, logits);
  };
  request.on_finish = [this, attempt](Generation generation) { conclude(attempt, std::move(generation)); };
  attempt->ticket = recogniser_.scheduler.submit(std::move(request));
  ++decoding_;
}

// False once the words have begun to loop.
bool Transcription::observe(Attempt& attempt, std::span<const TokenId> generated, Logits& logits) const {
  const TokenId token = generated.back();
  double& mean = attempt.decoding.mean_log_probability;
  mean += (logits.at(token) - logits.log_sum_exp() - mean) / static_cast<double>(generated.size());
  if (!recogniser_.protocol->is_word(token)) return true;
  attempt.words.push_back(token);
  return !length_without_loop(attempt.words);
}

void Transcription::conclude(Place attempt, Generation generation) {
  --decoding_;
  Piece& piece = attempt->piece;
  const double start = seconds_of(piece.start);
  const bool looped = generation.finish == Finish::kStopped;
  if (generation.finish != Finish::kEos) {
    if (attempt->splits < kMaxSplits && piece.size() >= kShortestToSplit) return retry_in_halves(attempt);
    watcher_.warn(fmt::format(
        "{}: from {:.1f} s to {:.1f} s the model {}, so the text there may be incomplete", name_, start,
        start + seconds_of(piece.size()),
        looped ? "kept repeating itself" : fmt::format("reached its cap of {} tokens", generation.tokens.size())));
    if (looped) cut_off_loop(*attempt, generation.tokens);
  }

  Reading reading = recogniser_.protocol->read(generation.tokens, attempt->decoding);
  attempt->segments = std::move(reading.segments);
  for (Segment& segment : attempt->segments) {
    segment.start += start;
    segment.end += start;
    segment.piece_start = start;
    segment.mean_log_probability = attempt->decoding.mean_log_probability;
    segment.no_speech_probability = attempt->decoding.no_speech_probability;
  }
  if (reading.unread_from) {
    attempts_.emplace(std::next(attempt), piece.part(*reading.unread_from, piece.size()), attempt->splits);
    attempt->decoding.samples = *reading.unread_from;
  }
  piece.samples = std::vector<float>();
  attempt->finished = true;
}

void Transcription::retry_in_halves(Place attempt) {
  const Piece& piece = attempt->piece;
  const Index cut = attempt->decoding.loudness.quietest_point(piece.size() / 3, piece.size() * 2 / 3);
  attempts_.emplace(attempt, piece.part(0, cut), attempt->splits + 1);
  attempts_.emplace(attempt, piece.part(cut, piece.size()), attempt->splits + 1);
  attempts_.erase(attempt);
}

void Transcription::cut_off_loop(const Attempt& attempt, Tokens& generated) const {
  Index surplus = std::ssize(attempt.words) - length_without_loop(attempt.words).value_or(0);
  for (; surplus > 0; generated.pop_back()) {
    if (recogniser_.protocol->is_word(generated.back())) --surplus;
  }
}

}  // namespace gloam
