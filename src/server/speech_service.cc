#include "server/speech_service.h"

#include "audio/ffmpeg/sound_writer.h"
#include "audio/voice_spectra.h"
#include "runtime/model_source.h"
#include "text/base64.h"
#include "text/spoken/clauses.h"

namespace gloam::server {
namespace {

constexpr Index kMostBodyBytes = 15'000'000;
constexpr std::size_t kMostInputBytes = 20'000;

enum class Delivery : std::uint8_t { kWhole, kBytes, kEvents };

// So that no request waits for a download, or learns that one is impossible, all is fetched at the start.
LoadOptions offline(LoadOptions load) {
  load.source.offline = true;
  return load;
}

}  // namespace

struct SpeechService::Request {
  std::vector<std::string> pieces;
  SpeakOptions options;
  const SoundFormat* format = nullptr;
  Delivery delivery = Delivery::kBytes;
  Voice voice;
};

SpeechService::Request SpeechService::read_request(Parameters& given, Watcher& watcher) const {
  const std::string input = given["input"].string();
  if (input.size() > kMostInputBytes)
    given["input"].reject(fmt::format("is longer than {} bytes; send it in parts", kMostInputBytes));
  Request request;
  try {
    request.pieces = synthesizer_->pieces_of(input, watcher);
  } catch (const Error& error) {
    throw ApiError(400, error.what(), "input");
  }
  request.format = find_sound_format(given.choice("response_format", {"mp3", "opus", "aac", "flac", "wav", "pcm"}));
  SpeakOptions& options = request.options;
  given.read(options_of(options));
  options.check();
  // A stream of one piece would come no sooner than the whole, whose header can state its length.
  if (!given["stream"].boolean_or(request.pieces.size() > 1 || options.streaming == Streaming::kChunks))
    request.delivery = Delivery::kWhole;
  const bool wants_events = given["stream_format"] ? given.choice("stream_format", {"audio", "sse"}) == "sse"
                                                   : given["stream"].boolean_or(false);
  if (wants_events) request.delivery = Delivery::kEvents;
  if (!given["instructions"].string_or("").empty())
    watcher.warn("ignored the instructions, which this model cannot follow");
  return request;
}

// One request on the worker's thread.
class SpeechService::Speech {
 public:
  Speech(SpeechService& service, const Request& request, Channel& channel)
      : service_(service),
        delivery_(request.delivery),
        channel_(channel),
        writer_(*request.format, kSpeechRate, byte_sink()),
        narration_(service.synthesizer_->narrate(
            request.pieces, request.voice, request.options, kSpeechRate,
            [this](std::span<const float> samples) { add(samples); }, channel)) {}

  void step() {
    if (narration_->advance(channel_)) return;
    writer_.finish();
    flush();
    const Index in = narration_->units_read;
    const Index out = narration_->units_made;
    channel_.send(delivery_ != Delivery::kEvents
                      ? held_
                      : event({{"type", "speech.audio.done"},
                               {"usage", {{"input_tokens", in}, {"output_tokens", out}, {"total_tokens", in + out}}}}));
    channel_.close();
  }

 private:
  ByteSink byte_sink() {
    ByteSink sink{[this](std::string_view bytes) { held_ += bytes; }};
    if (delivery_ == Delivery::kWhole)
      sink.overwrite = [this](Index offset, std::string_view bytes) { held_.replace(offset, bytes.size(), bytes); };
    return sink;
  }

  void add(std::span<const float> samples) {
    service_.server_.metrics.count("gloam_spoken_seconds_total", "", static_cast<double>(samples.size()) / kSpeechRate);
    writer_.add(samples);
    flush();
  }

  void flush() {
    if (delivery_ == Delivery::kWhole || held_.empty()) return;
    channel_.send(delivery_ == Delivery::kBytes ? held_
                                                : event({{"type", "speech.audio.delta"}, {"audio", to_base64(held_)}}));
    held_.clear();
  }

  SpeechService& service_;
  Delivery delivery_;
  Channel& channel_;
  std::string held_;
  SoundWriter writer_;
  std::unique_ptr<Narration> narration_;
};

SpeechService::SpeechService(ServerState& server, TranscriptionService* recogniser, Watcher& watcher)
    : server_(server),
      opened_(server.settings.locate(server.settings.tts, Task::kSpeak, watcher)),
      synthesizer_(open_synthesizer(opened_, offline(server.settings.load), watcher)),
      voices_(recogniser, synthesizer_->facts()),
      worker_(server.device_lock, server.settings.limits) {
  for (const PinnedFile& companion : opened_.facts().companions)
    locate_companion(opened_.path(), companion, server.settings.load.source.offline, watcher);
  const Voice sample = default_voice();
  synthesizer_->warm_up(&sample, watcher);
}

void SpeechService::submit(const JobHandle& handle, Request request) {
  handle.submit([this, request = std::move(request)](Channel& channel) -> Step {
    return [speech = std::make_shared<Speech>(*this, request, channel)] { speech->step(); };
  });
}

JobHandle SpeechService::begin(std::string_view text, Voice voice, const SpeakOptions& options) {
  JobHandle handle(worker_);
  submit(handle, {synthesizer_->pieces_of(text, handle.channel()), options, find_sound_format("pcm"), Delivery::kBytes,
                  std::move(voice)});
  return handle;
}

HttpResponse SpeechService::speak(HttpRequest& http) {
  const JobHandle handle(worker_);
  Parameters given(http.read_body(kMostBodyBytes), /*ignored=*/{"model", "user"});
  Request request = read_request(given, handle.channel());
  const std::array voice = {given["voice"], given["ref_audio"], given["ref_text"]};
  given.reject_unknown();
  request.voice = voices_.chosen_by(voice[0], voice[1], voice[2], http, handle.channel());
  Watcher nobody;
  if (has_words(request.voice.transcript))
    synthesizer_->pieces_of(request.voice.transcript, nobody);  // Its pinyin may lack a token.

  const Delivery delivery = request.delivery;
  const std::string type(request.format->media_type);
  submit(handle, std::move(request));
  if (delivery == Delivery::kEvents) return handle.sse_response(http, "speech.audio.error");
  return delivery == Delivery::kWhole ? handle.full_response(http, type) : handle.streamed_response(http, type);
}

}  // namespace gloam::server
