#include <list>

#include "audio/ffmpeg/media.h"
#include "capi/model.h"

namespace gloam::capi {
namespace {

constexpr int kMostChannels = 64;

TranscribeOptions read_options(const gloam_transcribe_options* fields_given) {
  const gloam_transcribe_options given = read_struct(fields_given, "the options");
  TranscribeOptions options;
  Fields fields;
  fields.add("language", given.language);
  fields.add_each("hot_words", given.hot_words, given.hot_word_count, "a hot word");
  fields.set(options_of(options), given.named, given.named_count);
  return options;
}

void tell_of(const Segment& segment, ApiCall& call) {
  std::list<std::string> texts;
  std::list<gloam_word> words;
  std::vector<const gloam_word*> pointers;
  pointers.reserve(segment.words.size());
  for (const Word& word : segment.words)
    pointers.push_back(&words.emplace_back(sizeof(gloam_word), word.start, word.end,
                                           texts.emplace_back(segment.text_of(word)).c_str()));
  const std::string language(segment.language != nullptr ? segment.language->name : "unknown");
  const gloam_segment told{sizeof told,      segment.start,           segment.end,     segment.text.c_str(),
                           language.c_str(), segment.speaker.c_str(), pointers.data(), pointers.size()};
  call.tell(&gloam_callbacks::on_segment, &told);
}

void transcribe(Transcriber& transcriber, AudioSource& source, const std::string& name,
                const TranscribeOptions& options, ApiCall& call) {
  const RecordingSummary summary =
      transcriber.transcribe(source, name, options, [&](const Segment& segment) { tell_of(segment, call); }, call);
  call.end({.seconds = summary.seconds, .language = summary.language.c_str()});
}

}  // namespace
}  // namespace gloam::capi

using namespace gloam::capi;

gloam_status gloam_transcribe_file(gloam_model* model, const char* path, const gloam_transcribe_options* options,
                                   const gloam_callbacks* callbacks) {
  return use<LoadedRecogniser>(model, callbacks, [&](LoadedRecogniser& loaded, ApiCall& call) {
    const gloam::TranscribeOptions wanted = read_options(options);
    const auto source = gloam::open_media(required(path, "the path"), call, wanted.sound);
    transcribe(loaded.transcriber, *source, path, wanted, call);
  });
}

gloam_status gloam_transcribe_samples(gloam_model* model, const float* samples, size_t frames, int32_t channels,
                                      int32_t rate, const gloam_transcribe_options* options,
                                      const gloam_callbacks* callbacks) {
  return use<LoadedRecogniser>(model, callbacks, [&](LoadedRecogniser& loaded, ApiCall& call) {
    if (within(frames, 0, 1e15, "frames") > 0) required(samples, "the samples");
    within(channels, 1, kMostChannels, "channels");
    within(rate, gloam::kLowestRate, gloam::kHighestRate, "rate");
    const gloam::TranscribeOptions wanted = read_options(options);
    const auto source = gloam::open_samples({samples, frames * channels}, channels, rate, wanted.sound);
    transcribe(loaded.transcriber, *source, "the recording", wanted, call);
  });
}
