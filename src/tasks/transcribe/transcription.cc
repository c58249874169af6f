#include "tasks/transcribe/transcription.h"

#include "audio/loudness.h"
#include "tasks/transcribe/words.h"

namespace gloam {
namespace {

constexpr Index kBlockSamples = 16 * kStepSamples;
constexpr Index kLiveBlockSamples = 3 * kStepSamples;
constexpr Index kProvisionalEvery = 3 * kSampleRate / 2;
constexpr double kLiveWaitSeconds = 2;
constexpr double kLongPauseSeconds = 2;  // No segment spans one.

// Without the detector, whatever is about as loud as the rest counts as speech.
void take_sound_for_speech(Piece& piece) {
  const Loudness loudness(piece.samples);
  for (Index at = 0; SoundStep& step : piece.steps) {
    step.is_speech = step.is_sure =
        loudness.voiced_samples(std::max<Index>(at - 2 * kStepSamples, 0), at + 3 * kStepSamples) > 0;
    at += kStepSamples;
  }
}

template <class Span>
void move_to_recording(const Piece& piece, Span& span) {
  std::tie(span.start, span.end) =
      piece.in_recording(std::llround(span.start * kSampleRate), std::llround(span.end * kSampleRate));
}

bool spans_long_pause(const Piece& piece, Segment segment) {
  const double packed = segment.end - segment.start;
  move_to_recording(piece, segment);
  return segment.end - segment.start > packed + 0.1;  // Packing shortens only long pauses.
}

std::vector<Segment> cut_at_long_pauses(const Segment& segment) {
  if (segment.words.empty()) return {segment};
  std::vector<Segment> parts;
  for (std::size_t first = 0, end = 1; first < segment.words.size(); ++end) {
    if (end < segment.words.size() && segment.words[end].start - segment.words[end - 1].end < kLongPauseSeconds)
      continue;
    parts.push_back(part_of(segment, std::exchange(first, end), end));
  }
  return parts;
}

}  // namespace

Transcription::Transcription(Recogniser recogniser, Helpers helpers, TranscribeOptions options, AudioSource& source,
                             std::string name, SegmentSink sink, Watcher& watcher)
    : helpers_(helpers),
      options_(std::move(options)),
      source_(source),
      name_(std::move(name)),
      sink_(std::move(sink)),
      watcher_(watcher),
      recognition_(watching_hearings(std::move(recogniser)), options_, name_, watcher),
      is_live_(options_.sound.live) {
  if (!options_.script.empty()) script_.emplace(options_.script);
  if (helpers.speaker_encoder != nullptr) diarizer_.emplace(*helpers.speaker_encoder, options_.speakers.count);
  if (!is_live_) watcher_.progress(name_, 0, source_.expected_seconds().value_or(0));
}

Recogniser Transcription::watching_hearings(Recogniser recogniser) {
  recogniser.on_hearing = [this](const Piece& piece, const Tensor& rows, std::span<Segment> segments) {
    prepare(piece, rows, segments);
  };
  return recogniser;
}

void Transcription::prepare(const Piece& piece, const Tensor& rows, std::span<Segment> segments) {
  if (script_) return;
  for (Segment& segment : segments) {
    if (!options_.translates) segment.text = in_script(segment.text, options_.chinese_script);
  }
  const auto must_be_cut = [&](const Segment& segment) {
    return helpers_.aligner != nullptr && spans_long_pause(piece, segment);
  };
  if (options_.needs_words() || std::ranges::any_of(segments, must_be_cut)) align(piece, rows, segments);
}

void Transcription::align(const Piece& piece, const Tensor& rows, std::span<Segment> segments) {
  if (helpers_.aligner == nullptr) return void(std::ranges::for_each(segments, estimate_word_times));
  helpers_.aligner->align(piece, helpers_.aligner_is_recogniser ? rows : Tensor(), segments, watcher_);
}

bool Transcription::advance() {
  // Live text should not wait while more sound is awaited.
  const bool may_feed = !is_packed_ && (is_live_ && !is_read_ ? recognition_.is_idle() : recognition_.wants_piece());
  may_feed ? feed() : recognition_.advance();
  while (std::optional<RecognisedPiece> result = recognition_.take()) deliver(*result);
  if (!is_packed_ || !recognition_.is_idle()) return true;
  finish();
  return false;
}

void Transcription::stop() {
  source_.stop();
  is_stopped_ = true;
}

void Transcription::feed() {
  // Live sound that has piled up is packed as a file's is, which is how it catches up.
  const bool is_current = is_live_ && !is_read_ && source_.backlog() < kBlockSamples;
  if (std::optional<Piece> piece = is_current ? packer_.take_settled() : packer_.take_full()) {
    if (!options_.detects_speech) take_sound_for_speech(*piece);
    provisional_at_ = length_;
    return recognition_.add(std::move(*piece));
  }
  is_packed_ = is_read_;
  if (is_read_) return;
  const Piece& held = packer_.held();
  const bool is_speaking = !held.steps.empty() && held.steps.back().is_speech;
  if (held.speech_between(0, held.size()) == 0) provisional_at_ = length_;
  if (is_current && on_provisional && is_speaking && held.size() <= kWindowSamples &&
      length_ - provisional_at_ >= kProvisionalEvery) {
    provisional_at_ = length_;
    return recognition_.add(held, /*is_provisional=*/true);
  }
  read_block();
}

void Transcription::read_block() {
  std::vector<float> block(is_live_ ? kLiveBlockSamples : kBlockSamples);
  const auto asked = std::chrono::steady_clock::now();
  Index count = 0;
  try {
    if (!is_stopped_ || source_.backlog() > 0) count = source_.read(block);
  } catch (const Cancelled&) {
    if (!is_stopped_) throw;
  }
  waited_ += std::chrono::steady_clock::now() - asked;
  is_read_ = count < std::ssize(block);
  block.resize(count);
  length_ += count;
  packer_.add(block, helpers_.detector != nullptr ? helpers_.detector->detect(block, detector_memory_, watcher_)
                                                  : std::vector<float>(ceil_div(count, kStepSamples), 1));
  if (is_read_) packer_.finish();
  if (!is_live_ && !is_read_ && !source_.expected_seconds() &&
      waited_.count() > std::max(kLiveWaitSeconds, seconds_of(length_) / 2)) {
    is_live_ = true;
    watcher_.progress(name_, 1, 1);
  }
}

std::vector<Segment> Transcription::script_in(Script& script, const RecognisedPiece& heard) {
  const bool is_last = is_read_ && recognition_.is_idle() && packer_.held().speech_between(0, kWindowSamples) == 0;
  std::vector<Segment> timed;
  for (auto& [start, end, segments] : script.take(heard.segments, seconds_of(heard.piece.size()), is_last)) {
    const Index from = std::min(samples_in(start), heard.piece.size() - 1) / kStepSamples * kStepSamples;
    const Piece part = heard.piece.part(from, std::max(samples_in(end) + 1, from + kStepSamples));
    for (Segment& segment : segments)
      segment = {.end = seconds_of(part.size()), .text = segment.text, .language = heard.segments[0].language};
    align(part, part.size() == heard.piece.size() ? heard.rows : Tensor(), segments);
    for (Segment& segment : segments) shift(timed.emplace_back(std::move(segment)), seconds_of(from));
  }
  return timed;
}

void Transcription::deliver(RecognisedPiece& result) {
  const Piece& piece = result.piece;
  std::vector<Segment>& segments = result.segments;
  if (result.is_provisional) {
    std::string text;
    for (const Segment& segment : segments) text += (text.empty() ? "" : " ") + segment.text;
    return on_provisional(text);
  }
  if (script_ && !segments.empty()) segments = script_in(*script_, result);
  if (diarizer_) diarizer_->listen(piece, watcher_);
  for (Segment& whole : segments) {
    move_to_recording(piece, whole);
    for (Word& word : whole.words) move_to_recording(piece, word);
    whole.piece_start = piece.in_recording(0, 0).first;
    for (Segment& segment : cut_at_long_pauses(whole)) {
      if (diarizer_) {
        unlabelled_.push_back(std::move(segment));
      } else if (options_.speakers.mode == SpeakerChoice::Mode::kByChannel) {
        for (const Segment& turn : label_by_channel(segment, source_)) send(turn);
      } else {
        send(segment);
      }
    }
  }
  if (is_live_ && diarizer_) {
    for (const Segment& turn : diarizer_->label(std::exchange(unlabelled_, {}), /*has_heard_all=*/false)) send(turn);
  }
  if (is_live_) return;
  const double done = piece.in_recording(0, piece.size()).second;
  const double expected = source_.expected_seconds().value_or(0);
  watcher_.progress(name_, done, done < expected ? expected : 0);
}

// Separate hearings may overlap a little, but times never run backwards.
void Transcription::send(const Segment& segment) {
  Segment sent = segment;
  const auto keep_order = [reached = sent_until_](auto& span) {
    span.start = std::max(span.start, reached);
    span.end = std::max(span.end, span.start);
  };
  keep_order(sent);
  std::ranges::for_each(sent.words, keep_order);
  if (!options_.needs_words()) sent.words.clear();
  sent_until_ = sent.end;
  if (sent.language != nullptr) seconds_by_language_[sent.language->name] += sent.end - sent.start;
  sink_(sent);
}

void Transcription::finish() {
  if (diarizer_ && !unlabelled_.empty()) {
    for (const Segment& turn : diarizer_->label(std::exchange(unlabelled_, {}), /*has_heard_all=*/true)) send(turn);
  }
  if (std::vector<Segment> rest = script_ ? script_->take_rest() : std::vector<Segment>(); !rest.empty()) {
    watcher_.warn(
        fmt::format("{}: the script was not heard from {:?} on, so those words have no length", name_, rest[0].text));
    for (Segment& segment : rest) {
      estimate_word_times(segment);
      send(segment);
    }
  }
  watcher_.progress(name_, 1, 1);
}

RecordingSummary Transcription::summary() const {
  const auto most = std::ranges::max_element(seconds_by_language_, {}, [](const auto& entry) { return entry.second; });
  const std::string_view language = options_.language != nullptr         ? options_.language->name
                                    : most != seconds_by_language_.end() ? most->first
                                                                         : "unknown";
  return {seconds_of(length_), std::string(language)};
}

}  // namespace gloam
