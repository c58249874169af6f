#include "tasks/speak/voice.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "audio/ffmpeg/media.h"
#include "audio/loudness.h"
#include "base/error.h"
#include "text/spoken/pieces.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr double kShortestSeconds = 1;
// Every piece pays for the recording's length again, so it is cut early unless that would cost a given transcript.
constexpr double kLongestSeconds = 15;
constexpr double kLongestWithTranscript = 30;
constexpr double kEarliestCut = 5;
constexpr double kLatestCut = 10;
constexpr double kSearchedSeconds = 120;  // For where the speech starts.
constexpr double kLeadSeconds = 0.2;
constexpr Index kMaxTranscriptBytes = 4000;
constexpr double kMostWrongWords = 0.2;
// Recognisers write homophones and traditional forms, so Chinese is judged mainly by its length.
constexpr double kMostWrongCharacters = 0.7;
constexpr double kLeastVoicedShare = 0.2;  // Of the seconds after the start of speech. A click has less.
constexpr double kLeastVoicedSeconds = 0.3;
// In Chinese characters a second. Ordinary speech has 3 to 5.
constexpr double kSlowestSpeech = 1.2;
constexpr double kFastestSpeech = 8;

std::vector<float> decode(const Voice& voice, double seconds, Index rate, Watcher& watcher) {
  std::vector<float> samples(std::llround(seconds * static_cast<double>(rate)));
  samples.resize(open_media_bytes(voice.recording, voice.file_name, watcher, rate)->read(samples));
  return samples;
}

Index edit_distance(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  std::vector<Index> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const std::string& word : a) {
    Index diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j)
      diagonal = std::exchange(row[j + 1], std::min({row[j + 1] + 1, row[j] + 1, diagonal + (word == b[j] ? 0 : 1)}));
  }
  return row.back();
}

// Why the transcript seems wrong, or nothing.
std::string doubt_about(const std::string& transcript, double seconds, const std::optional<std::string>& heard) {
  const std::vector<std::string> words = spoken_words(transcript);
  if (heard) {
    const std::vector<std::string> others = spoken_words(*heard);
    const auto exceeds = [&](Index wrong, double share) {
      return wrong > 1 && static_cast<double>(wrong) > share * static_cast<double>(words.size());
    };
    const bool differs =
        exceeds(edit_distance(words, others), is_chinese(transcript) ? kMostWrongCharacters : kMostWrongWords) ||
        exceeds(std::abs(std::ssize(words) - std::ssize(others)), kMostWrongWords);
    return differs ? fmt::format("it sounds like {:?}", *heard) : "";
  }
  double length = 0;
  for (const std::string& word : words) length += spoken_length(word);
  if (length >= kSlowestSpeech * seconds && length <= kFastestSpeech * seconds) return "";
  return fmt::format("it is too {} for {:.1f} s of speech", length < kSlowestSpeech * seconds ? "short" : "long",
                     seconds);
}

Index start_of_speech(const Loudness& loudness, Index end) {
  const Index span = samples_in(kEarliestCut / 2);
  for (Index from = 0; from < end; from += samples_in(kLeadSeconds)) {
    from = loudness.first_sound(from, end);
    if (seconds_of(loudness.voiced_samples(from, from + span)) >= kLeastVoicedShare * seconds_of(span)) return from;
  }
  return loudness.first_sound(0, end);
}

}  // namespace

std::vector<float> Voice::samples(Index rate, Watcher& watcher) const {
  std::vector<float> all = decode(*this, end, rate, watcher);
  const Index skipped = std::llround(start * static_cast<double>(rate));
  if (std::ssize(all) - skipped < rate / 2) fail("{} is shorter than its voice says; add the voice again", file_name);
  all.erase(all.begin(), all.begin() + skipped);
  return all;
}

Voice make_voice(std::string recording, const std::string& file_name, const std::string& transcript,
                 const Hearing& hear, Watcher& watcher) {
  if (std::ssize(transcript) > kMaxTranscriptBytes)
    fail<UsageError>("the voice's transcript is longer than {} bytes", kMaxTranscriptBytes);
  expect_utf8(transcript, "the voice's transcript");
  Voice voice{.recording = std::move(recording), .file_name = file_name, .transcript = on_one_line(transcript)};
  if (!voice.transcript.empty() && spoken_words(voice.transcript).empty())
    fail<UsageError>("the voice's transcript has no words");

  const std::vector<float> all = decode(voice, kSearchedSeconds, kSampleRate, watcher);
  const Loudness loudness(all);
  if (loudness.is_silent()) fail("{} is silent; a voice needs 3 to 10 s of speech", file_name);
  Index first = 0;
  Index end = std::ssize(all);
  if (seconds_of(end) < kShortestSeconds)
    fail("{} lasts only {:.1f} s; a voice needs 3 to 10 s of speech", file_name, seconds_of(end));
  if (seconds_of(end) > (voice.transcript.empty() ? kLongestSeconds : kLongestWithTranscript)) {
    first =
        std::clamp<Index>(start_of_speech(loudness, end) - samples_in(kLeadSeconds), 0, end - samples_in(kLatestCut));
    end = loudness.quietest_point(first + samples_in(kEarliestCut), first + samples_in(kLatestCut));
    watcher.note(fmt::format("{} is long, so the voice is taken from {:.1f} s to the pause at {:.1f} s", file_name,
                             seconds_of(first), seconds_of(end)));
    if (!std::exchange(voice.transcript, "").empty())
      watcher.warn("the given transcript is of the whole recording, so that part is transcribed instead");
  }
  if (seconds_of(loudness.voiced_samples(first, end)) < kLeastVoicedSeconds)
    fail("{} is almost silent; a voice needs 3 to 10 s of speech", file_name);
  voice.start = seconds_of(first);
  voice.end = seconds_of(end);

  const std::optional<std::string> heard = hear(std::span(all).subspan(first, end - first), voice.transcript.empty());
  if (voice.transcript.empty()) {
    voice.transcript = heard.value_or("");
    if (spoken_words(voice.transcript).empty())
      fail("no words can be heard in {}; a voice needs 3 to 10 s of speech", file_name);
    watcher.note(fmt::format("the voice seems to say {:?}; if that is not exact, give its words", voice.transcript));
  } else if (const std::string doubt = doubt_about(voice.transcript, voice.end - voice.start, heard); !doubt.empty()) {
    watcher.warn(fmt::format("the transcript seems not to match {}: {}. A mismatch makes the model swallow words",
                             file_name, doubt));
  }
  return voice;
}

}  // namespace gloam
