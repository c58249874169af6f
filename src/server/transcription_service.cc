#include "server/transcription_service.h"

#include "audio/ffmpeg/media.h"
#include "server/parameters.h"
#include "server/transcript_reply.h"
#include "text/unicode.h"

namespace gloam::server {
namespace {

constexpr const char* kName = "the recording";

// A client's recording: what is wrong with it is the client's fault, and its header may misstate its length.
class Upload : public AudioSource {
 public:
  Upload(FormPart file, SoundChoice choice, double most_minutes, Watcher& watcher)
      : file_(std::move(file)), choice_(std::move(choice)), most_minutes_(most_minutes) {
    media_ = open(watcher);
    if (media_->expected_seconds().value_or(0) > 60 * most_minutes_) measure(watcher);
  }

  Index read(std::span<float> out) override { return read_within_limit(*media_, out, length_); }
  std::optional<double> expected_seconds() const override { return media_->expected_seconds(); }
  int loudest_channel(Index from, Index to) const override { return media_->loudest_channel(from, to); }

 private:
  static void blame_client(const std::function<void()>& work) try { work(); } catch (const Error& error) {
    throw ApiError(400, error.what(), "file");
  }

  std::unique_ptr<AudioSource> open(Watcher& watcher) const {
    std::unique_ptr<AudioSource> media;
    blame_client(
        [&] { media = open_media_bytes(file_.content, kName, watcher, kSampleRate, file_.file_name, choice_); });
    return media;
  }

  // The expected length is a header's claim or a guess from a bit rate, so only decoding can show that it is too long.
  // That costs little beside transcribing up to the limit and refusing then.
  void measure(Watcher& watcher) const {
    struct WithoutWarnings : Watcher {  // They come when the sound is read again.
      explicit WithoutWarnings(Watcher& outer) : outer(outer) {}
      void poll() override { outer.poll(); }
      Watcher& outer;
    } quiet(watcher);
    const std::unique_ptr<AudioSource> media = open(quiet);
    std::vector<float> samples(kSampleRate);
    Index length = 0;
    while (read_within_limit(*media, samples, length) > 0) continue;
  }

  // Adds to `length` the count that it returns.
  Index read_within_limit(AudioSource& media, std::span<float> out, Index& length) const {
    Index count = 0;
    blame_client([&] { count = media.read(out); });
    length += count;
    if (seconds_of(length) <= 60 * most_minutes_) return count;
    throw ApiError(
        400, fmt::format("the recording is longer than this server's limit of {} minutes (--max-audio)", most_minutes_),
        "file", "audio_too_long");
  }

  FormPart file_;
  SoundChoice choice_;
  double most_minutes_;
  std::unique_ptr<AudioSource> media_;
  Index length_ = 0;
};

TranscribeOptions read_options(Parameters& given) {
  TranscribeOptions options;
  given.read(options_of(options));
  options.check();
  for (const Json& granularity : given["timestamp_granularities"].one_or_many())
    options.word_times = choice_of(granularity, {"segment", "word"}) == "word" || options.word_times;
  given.only("chunking_strategy", R"("auto")");
  given.ignore({"model"});
  return options;
}

// A batch has as many pieces of recordings as the server runs requests.
LoadOptions load_options(const Settings& settings) {
  LoadOptions options = settings.load;
  options.runtime.batch = settings.limits.running;
  return options;
}

}  // namespace

struct TranscriptionService::Job {
  TranscribeOptions options;
  TranscriptReply reply;
  std::vector<float> samples;  // If the source is not a file.
  std::unique_ptr<AudioSource> source;
};

TranscriptionService::TranscriptionService(ServerState& server, Watcher& watcher)
    : server_(server),
      opened_(server.settings.locate(server.settings.asr, Task::kTranscribe, watcher)),
      transcriber_(opened_, load_options(server.settings), watcher),
      worker_(server.device_lock, server.settings.limits) {}

HttpResponse TranscriptionService::transcribe(HttpRequest& http, bool translates) {
  const JobHandle handle(worker_);
  std::vector<FormPart> form = http.read_form(server_.settings.upload_megabytes * 1'000'000);
  FormPart file = take_file(form, "file");
  Parameters given(form);
  const std::string format = given.choice(
      "response_format", {"json", "text", "srt", "vtt", "verbose_json", "diarized_json", "ass", "lrc", "tsv"});
  bool streams = false;
  given.read({option::toggle("stream", streams, "")});
  if (streams && format != "json" && format != "text" && format != "diarized_json")
    given["response_format"].reject("must be json, text or diarized_json in a stream");
  for (const Json& extra : given["include"].one_or_many()) {
    if (!streams || extra.string() != "subtitles") extra.reject("can only be subtitles, in a stream");
  }
  TranscribeOptions options = read_options(given);
  options.translates = options.translates || translates;
  const bool with_subtitles = static_cast<bool>(given["include"]);
  options.prepare_for(TranscriptReply::format_of(format));
  options.for_subtitles = options.for_subtitles || with_subtitles;
  auto job = std::make_shared<Job>(options, TranscriptReply(format, streams, with_subtitles, file.file_name, options));
  given.reject_unknown();
  job->source =
      std::make_unique<Upload>(std::move(file), options.sound, server_.settings.audio_minutes, handle.channel());
  submit(handle, std::move(job));
  if (streams) return handle.sse_response(http);
  return handle.full_response(http, format.ends_with("json") ? "application/json"
                                    : format == "vtt"        ? "text/vtt; charset=utf-8"
                                                             : "text/plain; charset=utf-8");
}

std::string TranscriptionService::words_in(std::span<const float> samples, const HttpRequest& http) {
  return std::string(trim(begin({samples.begin(), samples.end()}, {}).full_response(http, "").body));
}

JobHandle TranscriptionService::begin(std::vector<float> samples, const TranscribeOptions& options) {
  JobHandle handle(worker_);
  auto job = std::make_shared<Job>(options, TranscriptReply("text", false, false, "", {}), std::move(samples));
  job->source = std::make_unique<HeldAudio>(job->samples);
  submit(handle, std::move(job));
  return handle;
}

std::vector<std::string_view> TranscriptionService::languages() const {
  if (!is_prompted()) return {"en", "zh", "yue"};
  std::vector<std::string_view> codes;
  for (const Language& language : all_languages()) codes.push_back(language.code);
  return codes;
}

// It is too little work to queue, and the workers offer the lock at every poll.
std::vector<float> TranscriptionService::detect_speech(std::span<const float> samples, SpeechDetector::Memory& memory) {
  const std::scoped_lock guard(server_.device_lock);
  Watcher nobody;
  return (detector_ ? *detector_ : detector_.emplace(/*threads=*/1, nobody)).detect(samples, memory, nobody);
}

void TranscriptionService::submit(const JobHandle& handle, std::shared_ptr<Job> job) {
  handle.submit([this, job = std::move(job)](Channel& channel) -> Step {
    const auto on_segment = [&](const Segment& segment) { channel.send(job->reply.add(segment)); };
    return [&, transcription =
                   std::shared_ptr(transcriber_.begin(*job->source, kName, job->options, on_segment, channel))] {
      if (transcription->advance()) return;
      server_.metrics.count("gloam_transcribed_seconds_total", "", transcription->summary().seconds);
      channel.send(job->reply.finish(transcription->summary(), channel.warnings()));
      channel.close();
    };
  });
}

}  // namespace gloam::server
