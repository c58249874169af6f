#include "audio/ffmpeg/sound_track.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "audio/ffmpeg/big_endian_wave.h"
#include "base/ascii.h"
#include "base/error.h"

namespace gloam {
namespace {

// Their timestamps are only FFmpeg's count of frames, which goes wrong where the sample rate changes.
constexpr std::array<std::string_view, 5> kBareStreams = {"aac", "ac3", "eac3", "loas", "mp3"};
constexpr double kSmallestLoss = 0.5;  // Seconds, of the length that a header states.

// Samples and nothing else. G.711 has its rate by definition, and the others could have any.
constexpr std::array<std::string_view, 2> kTelephoneSamples = {"alaw", "mulaw"};
constexpr std::array<std::string_view, 4> kPlainSamples = {"s8", "u8", "s16le", "u16le"};
constexpr int kTelephoneRate = 8000;
constexpr int kAssumedRate = 44100;

bool is_among(const AVInputFormat& demuxer, std::span<const std::string_view> names) {
  return std::ranges::count(names, demuxer.name) > 0;
}

bool is_sound(const AVStream* stream) { return stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO; }
bool is_picture(const AVStream* stream) {
  return stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO && (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) == 0;
}

// Given no content, only a demuxer that never looks at content scores this well. So no name makes a playlist.
const AVInputFormat* demuxer_of_extension(const fs::path& file_name) {
  std::array<unsigned char, AVPROBE_PADDING_SIZE> nothing{};
  const std::string name = "sound" + file_name.extension().string();
  const AVProbeData probe{.filename = name.c_str(), .buf = nothing.data()};
  int score = AVPROBE_SCORE_EXTENSION - 1;
  const AVInputFormat* demuxer = av_probe_input_format2(&probe, /*is_opened=*/1, &score);
  return demuxer != nullptr && (demuxer->flags & AVFMT_NOFILE) == 0 ? demuxer : nullptr;
}

}  // namespace

SoundTrack::SoundTrack(Window& window, std::string name, const fs::path& file_name, const SoundChoice& choice,
                       Watcher& watcher)
    : window_(window), name_(std::move(name)), choice_(choice), watcher_(watcher) {
  if (!packet_) throw std::bad_alloc();
  open_container(file_name);
  const std::int64_t start = container_->start_time == AV_NOPTS_VALUE ? 0 : container_->start_time;
  timeline_ = Timeline(static_cast<double>(start) / AV_TIME_BASE, is_broadcast());
  open_decoder(choose_track(find_sound()));
}

void SoundTrack::open_container(const fs::path& file_name) {
  av_log_set_level(AV_LOG_QUIET);
  AVDictionary* options = nullptr;
  const AVInputFormat* demuxer = recognise(file_name, options);
  int status = AVERROR_INVALIDDATA;
  if (demuxer != nullptr) {
    AVFormatContext* container = avformat_alloc_context();
    if (container == nullptr) throw std::bad_alloc();
    container->pb = window_.context();
    // Demuxers reach other files through this callback, or through protocols, of which the list allows none.
    container->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
      return AVERROR(EPERM);
    };
    container->protocol_whitelist = av_strdup("none");
    if (choice_.live) {  // Learning more of the format would keep the first words waiting for seconds.
      container->max_analyze_duration = AV_TIME_BASE / 10;
      container->max_probe_packets = 1;
    }
    status = avformat_open_input(&container, /*url=*/"", demuxer, &options);
    container_.reset(container);
  }
  av_dict_free(&options);
  if (status >= 0) status = avformat_find_stream_info(container_.get(), nullptr);
  window_.rethrow_failure();
  if (status < 0) fail("{} is not audio or video that can be read on its own ({})", name_, describe_status(status));
}

const AVInputFormat* SoundTrack::recognise(const fs::path& file_name, AVDictionary*& options) {
  if (choice_.raw_rate > 0) {
    av_dict_set_int(&options, "sample_rate", choice_.raw_rate, 0);
    return av_find_input_format("s16le");
  }
  if (const auto raw = read_big_endian_wave_header(window_.context())) {
    av_dict_set_int(&options, "sample_rate", raw->rate, 0);
    av_dict_set(&options, "ch_layout", fmt::format("{}C", raw->channels).c_str(), 0);
    return av_find_input_format(raw->demuxer.c_str());
  }
  const AVInputFormat* demuxer = nullptr;
  const int score = av_probe_input_buffer2(window_.context(), &demuxer, /*url=*/"", nullptr, 0, 0);
  // The window ends where a WAV's samples do, whatever its header says.
  if (window_.layout().container() == Container::kWave) av_dict_set(&options, "ignore_length", "1", 0);
  if (score >= AVPROBE_SCORE_EXTENSION) return demuxer;

  const AVInputFormat* named = demuxer_of_extension(file_name);
  // Without a name, this is what follows a recording, and a faint likeness must not turn junk into noise.
  if (named == nullptr) return !file_name.empty() || score > AVPROBE_SCORE_RETRY ? demuxer : nullptr;
  if (is_among(*named, kTelephoneSamples)) av_dict_set_int(&options, "sample_rate", kTelephoneRate, 0);
  if (is_among(*named, kPlainSamples)) {
    av_dict_set_int(&options, "sample_rate", kAssumedRate, 0);
    watcher_.warn(fmt::format("{} has no header, so it is taken for one channel at {} Hz", name_, kAssumedRate));
  }
  return named;
}

int SoundTrack::find_sound() {
  const AVCodec* codec = nullptr;
  const int index = av_find_best_stream(container_.get(), AVMEDIA_TYPE_AUDIO, -1, -1, &codec, 0);
  if (index >= 0) return index;
  // FFmpeg has looked only at the first seconds. Sound that starts later has no format yet, or not even a stream.
  if ((container_->ctx_flags & AVFMTCTX_NOHEADER) != 0 || std::ranges::any_of(streams(), is_sound)) {
    while (read_packet()) {
      const AVStream* stream = streams()[packet_->stream_index];
      if (!is_sound(stream)) continue;
      holds_packet_ = true;
      return stream->index;
    }
  }
  fail("{} has no sound track", name_);
}

int SoundTrack::choose_track(int usual) const {
  std::vector<std::string> listed;
  int usual_number = 0;
  for (const AVStream* stream : streams()) {
    if (!is_sound(stream)) continue;
    const AVDictionaryEntry* tag = av_dict_get(stream->metadata, "language", nullptr, 0);
    const std::string language = ascii_lower(tag != nullptr ? tag->value : "und");
    const int number = static_cast<int>(listed.size()) + 1;
    const auto names_it = [&](const auto& word) {
      return std::ranges::equal(word, std::to_string(number)) ||
             std::ranges::equal(word, language.substr(0, language.find('-')));
    };
    if (std::ranges::any_of(std::views::split(choice_.track, ' '), names_it)) return stream->index;
    if (stream->index == usual) usual_number = number;
    listed.push_back(fmt::format("{} ({:.20})", number, language));
  }
  if (!choice_.track.empty())
    fail("{} has no sound track {}; it has {}", name_, choice_.track.substr(0, choice_.track.find(' ')),
         fmt::join(listed, ", "));
  if (listed.size() > 1) {
    watcher_.note(fmt::format("{} has the sound tracks {}. Track {} is used; --track chooses another", name_,
                              fmt::join(listed, ", "), usual_number));
  }
  return usual;
}

void SoundTrack::open_decoder(int index) {
  stream_ = streams()[index];
  for (AVStream* stream : streams()) {
    if (stream != stream_ && !(is_broadcast() && is_picture(stream))) stream->discard = AVDISCARD_ALL;
  }
  const AVCodec* codec = avcodec_find_decoder(stream_->codecpar->codec_id);
  if (codec == nullptr) fail("{} has sound in a format that FFmpeg cannot decode", name_);
  decoder_.reset(avcodec_alloc_context3(codec));
  if (!decoder_) throw std::bad_alloc();
  int status = avcodec_parameters_to_context(decoder_.get(), stream_->codecpar);
  decoder_->pkt_timebase = stream_->time_base;
  if (status >= 0) status = avcodec_open2(decoder_.get(), codec, nullptr);
  if (status < 0) fail("{}: cannot decode its {} sound ({})", name_, codec->name, describe_status(status));
}

std::optional<double> SoundTrack::decode(AVFrame& frame) {
  for (int status = 0; (status = avcodec_receive_frame(decoder_.get(), &frame)) < 0; send_packet()) {
    if (status == AVERROR_EOF || draining_) return std::nullopt;
    if (status != AVERROR(EAGAIN)) damage_ = status;
  }
  double silence = 0;
  if (frame.best_effort_timestamp != AV_NOPTS_VALUE && !is_among(*container_->iformat, kBareStreams))
    silence = timeline_.jump_to(static_cast<double>(frame.best_effort_timestamp) * av_q2d(stream_->time_base));
  timeline_.advance(static_cast<double>(frame.nb_samples) / frame.sample_rate);
  return silence;
}

// The next packet of any stream. False at the end.
bool SoundTrack::read_packet() {
  for (;;) {
    watcher_.poll();
    av_packet_unref(packet_.get());
    const int status = av_read_frame(container_.get(), packet_.get());
    window_.rethrow_failure();
    if (status >= 0) break;
    // MPEG-TS has lost its place, and looks for it a stretch at a time.
    const bool searching = status == AVERROR(EAGAIN) && avio_feof(window_.context()) == 0;
    if (status != AVERROR_EOF) damage_ = searching ? AVERROR_INVALIDDATA : status;
    if (!searching) return false;
  }
  const AVStream* stream = streams()[packet_->stream_index];
  if (is_picture(stream) && packet_->dts != AV_NOPTS_VALUE)
    timeline_.add_picture(stream->index, static_cast<double>(packet_->dts) * av_q2d(stream->time_base));
  return true;
}

void SoundTrack::send_packet() {
  if (!std::exchange(holds_packet_, false) && !read_packet()) {
    avcodec_send_packet(decoder_.get(), nullptr);
    draining_ = true;
  } else if (packet_->stream_index == stream_->index) {
    if (const int status = avcodec_send_packet(decoder_.get(), packet_.get()); status < 0) damage_ = status;
  }
}

std::optional<double> SoundTrack::seconds() const {
  if (container_->duration <= 0) return std::nullopt;
  return static_cast<double>(container_->duration) / AV_TIME_BASE;
}

bool SoundTrack::ended_early() const {
  // Beside other streams, the sound need not last as long as the file.
  const auto is_other = [&](const AVStream* stream) {
    return stream != stream_ && (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) == 0;
  };
  return container_->duration_estimation_method == AVFMT_DURATION_FROM_STREAM && !is_broadcast() &&
         std::ranges::none_of(streams(), is_other) && timeline_.now() + kSmallestLoss < seconds().value_or(0);
}

}  // namespace gloam
