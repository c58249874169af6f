#include "tasks/transcribe/options.h"

#include "tasks/transcribe/speaker_clusters.h"
#include "text/pattern.h"

namespace gloam {
namespace {

using namespace option;
using Kind = Option::Kind;

ChineseScript script_of(const std::string& locale) {
  static const Pattern kSimplified(R"((?i)[-_](?:hans|cn|sg)(?![a-z]))");
  static const Pattern kTraditional(R"((?i)(?<!hans)[-_](?:hant|tw|hk|mo)(?![a-z]))");
  return kTraditional.occurs_in(locale)  ? ChineseScript::kTraditional
         : kSimplified.occurs_in(locale) ? ChineseScript::kSimplified
                                         : ChineseScript::kAsWritten;
}

// Whether it came as a number or as text, it is a number if it has only digits.
std::optional<Index> count_in(const Json& value, Index most) {
  if (!value.is_string()) return value.integer(1, most);
  const std::string text = value.string();
  if (text.empty() || text.size() > 9 || text.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  if (std::stoi(text) < 1 || std::stoi(text) > most) value.reject(fmt::format("should be from 1 to {}", most));
  return std::stoi(text);
}

SpeakerChoice speakers_in(const Json& value) {
  using enum SpeakerChoice::Mode;
  if (const auto count = count_in(value, kMostSpeakers)) return {kByVoice, *count};
  if (value.string() != "auto" && value.string() != "channels") value.reject("should be auto, channels or a number");
  return {value.string() == "auto" ? kByVoice : kByChannel};
}

std::string track_in(const Json& value) {
  if (const auto number = count_in(value, 1000)) return std::to_string(*number);
  return value.string() == "und" ? "und" : tags_of(language_named(value.string()));
}

}  // namespace

void TranscribeOptions::prepare_for(TranscriptFormat format) {
  for_subtitles = format >= TranscriptFormat::kSrt;
  if (format == TranscriptFormat::kDiarizedJson && speakers.mode == SpeakerChoice::Mode::kNone)
    speakers.mode = SpeakerChoice::Mode::kByVoice;
}

void TranscribeOptions::check() const {
  if (beams > 1 && temperature > 0)
    throw OptionError("a beam search does not sample; give beams or temperature", "beams");
  if (translates && !script.empty())
    throw OptionError("a script is timed as it is, and cannot be translated", "script");
  if (std::ssize(script) > kMostScriptBytes) throw OptionError("the script is longer than 4 MB", "script");
  if (sound.channel > 0 && speakers.mode == SpeakerChoice::Mode::kByChannel)
    throw OptionError("one channel cannot be divided by channels; give speakers auto", "speakers");
}

Options options_of(TranscribeOptions& options) {
  const auto set_language = [&options](const Json& value) {
    const std::string name = value.string();
    options.language = name.empty() || name == "auto" ? nullptr : &language_named(name);
    const bool is_chinese =
        options.language != nullptr && (options.language->code == "zh" || options.language->code == "yue");
    options.chinese_script = is_chinese ? script_of(name) : ChineseScript::kAsWritten;
  };
  const auto set_speakers = [&options](const Json& value) { options.speakers = speakers_in(value); };
  const auto set_track = [&options](const Json& value) { options.sound.track = track_in(value); };
  SubtitleStyle& subtitles = options.subtitles;
  return {
      {"language", Kind::kText, "Code or English name", set_language, "detect", "L"},
      toggle("translate", options.translates, "With Whisper: write English, whatever is spoken"),
      texts("hot_words", options.hot_words, "Names and terms to favour", Kind::kPhrases)
          .also({"hotwords", "keywords"})
          .flagged("hotwords"),
      text("prompt", options.prompt, "For Whisper: text whose words and style to follow"),
      text("script", options.script, "What is said, to be timed in place of what is heard"),
      toggle("vad", options.detects_speech, "Hear all the sound, and not only detected speech; for singing")
          .flagged("no_vad"),
      toggle("word_times", options.word_times, "Measure when each word is said"),
      {"speakers", Kind::kText, "Say who speaks", set_speakers, "", "auto|N|channels"},
      integer("beams", options.beams, 1, 16, "The width of the beam search"),
      number("temperature", options.temperature, 0, 1, "0 is greedy"),
      seed(options.seed, "Makes a temperature above 0 repeatable"),
      integer("max_tokens", options.max_tokens, 1, kMostTokens, "For each piece").by_default("by its length"),
      {"track", Kind::kText, "Which sound track of a film", set_track, "its main one", "N|LANGUAGE"},
      integer("channel", options.sound.channel, 1, 64, "Hear only this channel").by_default("all"),
      integer("raw", options.sound.raw_rate, kLowestRate, kHighestRate, "The input is 16-bit samples at this rate")
          .by_default("")
          .shown_as("RATE"),
      toggle("live", options.sound.live, "Give each sentence as soon as it has been said"),
      integer("line_width", subtitles.line_width, 8, 200, "Columns in a line of subtitles"),
      integer("lines", subtitles.lines, 1, 3, "Lines in a subtitle"),
      number("reading_speed", subtitles.reading_speed, 5, 100, "Columns a second that a subtitle leaves time for"),
  };
}

}  // namespace gloam
