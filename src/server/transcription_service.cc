#include "server/transcription_service.h"

#include <cmath>

#include "audio/ffmpeg/media.h"
#include "server/parameters.h"
#include "tasks/transcribe/transcript_writer.h"
#include "text/unicode.h"

namespace gloam::server {
namespace {

constexpr const char* kName = "the recording";

// A client's recording: what is wrong with it is the client's fault, and its header may misstate its length.
class Upload : public AudioSource {
 public:
  Upload(FormPart file, double most_minutes, Watcher& watcher) : file_(std::move(file)), most_minutes_(most_minutes) {
    media_ = open(watcher);
    if (media_->expected_seconds().value_or(0) > 60 * most_minutes_) measure(watcher);
  }

  Index read(std::span<float> out) override { return read_within_limit(*media_, out, length_); }

 private:
  static void blame_client(const std::function<void()>& work) try { work(); } catch (const Error& error) {
    throw ApiError(400, error.what(), "file");
  }

  std::unique_ptr<AudioSource> open(Watcher& watcher) const {
    std::unique_ptr<AudioSource> media;
    blame_client([&] { media = open_media_bytes(file_.content, kName, watcher, kSampleRate, file_.file_name); });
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
  double most_minutes_;
  std::unique_ptr<AudioSource> media_;
  Index length_ = 0;
};

// A transcript in the form that a request asks for. Each call returns what to send.
class TranscriptReply {
 public:
  TranscriptReply(std::string format, bool streams, bool with_subtitles, const std::string& file_name)
      : format_(std::move(format)),
        streams_(streams),
        with_subtitles_(with_subtitles),
        json_(TranscriptFormat::kJson, file_name) {}

  std::string add(const Segment& segment) {
    const std::size_t before = json_.whole_text().size();
    json_.add(segment);
    srt_ += srt_writer_.add(segment);
    vtt_ += vtt_writer_.add(segment);
    if (!streams_) return "";
    const std::string_view added = std::string_view(json_.whole_text()).substr(before);
    return event({{"type", "transcript.text.delta"},
                  {"delta", before == 0 ? trim(added) : added},
                  {"start", segment.start},
                  {"end", segment.end}});
  }

  std::string finish(const RecordingSummary& summary, const std::vector<std::string>& warnings) const {
    const std::string text(trim(json_.whole_text()));
    if (streams_) {
      ToolJson done = {{"type", "transcript.text.done"}, {"text", text}};
      if (with_subtitles_) done["subtitles"] = {{"srt", srt_}, {"vtt", vtt_}};
      if (!warnings.empty()) done["warnings"] = warnings;  // The headers left before most of them were known.
      return event(done);
    }
    if (format_ == "json")
      return json_text(
          {{"text", text}, {"usage", {{"type", "duration"}, {"seconds", std::lround(std::ceil(summary.seconds))}}}});
    return format_ == "text" ? text + "\n" : format_ == "srt" ? srt_ : format_ == "vtt" ? vtt_ : json_.finish(summary);
  }

 private:
  std::string format_;
  bool streams_;
  bool with_subtitles_;
  TranscriptWriter json_;
  TranscriptWriter srt_writer_{TranscriptFormat::kSrt, ""};
  TranscriptWriter vtt_writer_{TranscriptFormat::kVtt, ""};
  std::string srt_;
  std::string vtt_ = vtt_writer_.begin();
};

TranscribeOptions read_options(Parameters& given) {
  TranscribeOptions options;
  given.read(options_of(options));
  for (const Json& granularity : given["timestamp_granularities"].one_or_many()) choice_of(granularity, {"segment"});
  given.only("chunking_strategy", R"("auto")");
  given.ignore({"model"});
  return options;
}

// A batch has as many pieces of recordings as the server runs requests.
RuntimeOptions runtime_options(const Settings& settings) {
  RuntimeOptions options = settings.load.runtime;
  options.batch = settings.limits.running;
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
      transcriber_(opened_, runtime_options(server.settings), watcher),
      worker_(server.device_lock, server.settings.limits) {}

HttpResponse TranscriptionService::transcribe(HttpRequest& http) {
  const JobHandle handle(worker_);
  std::vector<FormPart> form = http.read_form(server_.settings.upload_megabytes * 1'000'000);
  FormPart file = take_file(form, "file");
  Parameters given(form);
  const std::string format = given.choice("response_format", {"json", "text", "srt", "vtt", "verbose_json"});
  bool streams = false;
  given.read({option::toggle("stream", streams, "")});
  if (streams && format != "json" && format != "text")
    given["response_format"].reject("must be json or text in a stream");
  for (const Json& extra : given["include"].one_or_many()) {
    if (!streams || extra.string() != "subtitles") extra.reject("can only be subtitles, in a stream");
  }
  auto job = std::make_shared<Job>(
      read_options(given), TranscriptReply(format, streams, static_cast<bool>(given["include"]), file.file_name));
  given.reject_unknown();
  job->source = std::make_unique<Upload>(std::move(file), server_.settings.audio_minutes, handle.channel());
  submit(handle, std::move(job));
  if (streams) return handle.sse_response(http);
  return handle.full_response(http, format.ends_with("json") ? "application/json"
                                    : format == "vtt"        ? "text/vtt; charset=utf-8"
                                                             : "text/plain; charset=utf-8");
}

std::string TranscriptionService::words_in(std::span<const float> samples, const HttpRequest& http) {
  const JobHandle handle(worker_);
  auto job = std::make_shared<Job>(TranscribeOptions(), TranscriptReply("text", false, false, ""),
                                   std::vector(samples.begin(), samples.end()));
  job->source = std::make_unique<HeldAudio>(job->samples);
  submit(handle, std::move(job));
  return std::string(trim(handle.full_response(http, "").body));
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
