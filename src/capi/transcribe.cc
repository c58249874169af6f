#include "audio/ffmpeg/media.h"
#include "capi/model.h"

namespace gloam::capi {
namespace {

constexpr int kMostChannels = 64;

TranscribeOptions read_options(const gloam_transcribe_options& given) {
  TranscribeOptions options;
  Fields fields;
  fields.add("language", given.language);
  fields.add_each("hot_words", given.hot_words, given.hot_word_count, "a hot word");
  fields.set(options_of(options), given.named, given.named_count);
  return options;
}

void transcribe(Transcriber& transcriber, AudioSource& source, const std::string& name,
                const gloam_transcribe_options* options, ApiCall& call) {
  const TranscribeOptions wanted = read_options(read_struct(options, "the options"));
  const auto on_segment = [&](const Segment& segment) {
    const gloam_segment told{sizeof told, segment.start, segment.end, segment.text.c_str()};
    call.tell(&gloam_callbacks::on_segment, &told);
  };
  const RecordingSummary summary = transcriber.transcribe(source, name, wanted, on_segment, call);
  call.end({.seconds = summary.seconds, .language = summary.language.c_str()});
}

}  // namespace
}  // namespace gloam::capi

using namespace gloam::capi;

gloam_status gloam_transcribe_file(gloam_model* model, const char* path, const gloam_transcribe_options* options,
                                   const gloam_callbacks* callbacks) {
  return use<LoadedRecogniser>(model, callbacks, [&](LoadedRecogniser& loaded, ApiCall& call) {
    const auto source = gloam::open_media(required(path, "the path"), call);
    transcribe(loaded.transcriber, *source, path, options, call);
  });
}

gloam_status gloam_transcribe_samples(gloam_model* model, const float* samples, size_t frames, int32_t channels,
                                      int32_t rate, const gloam_transcribe_options* options,
                                      const gloam_callbacks* callbacks) {
  return use<LoadedRecogniser>(model, callbacks, [&](LoadedRecogniser& loaded, ApiCall& call) {
    if (within(frames, 0, 1e15, "frames") > 0) required(samples, "the samples");
    within(channels, 1, kMostChannels, "channels");
    within(rate, gloam::kLowestRate, gloam::kHighestRate, "rate");
    const auto source = gloam::open_samples({samples, frames * channels}, channels, rate);
    transcribe(loaded.transcriber, *source, "the recording", options, call);
  });
}
