#include "audio/ffmpeg/media.h"

#include <algorithm>
#include <array>

#include "audio/ffmpeg/big_endian_wave.h"
#include "audio/ffmpeg/resampler.h"
#include "base/error.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
}

namespace gloam {
namespace {

constexpr double kSmallestGap = 0.1;  // Seconds. Anything less is the jitter of rounded timestamps.
// A longer jump is taken for a clock that was reset. Broadcast formats do that routinely.
constexpr double kLongestGap = 3600;
constexpr double kLongestBroadcastGap = 10;

// Their timestamps are only FFmpeg's count of frames, which goes wrong where the sample rate changes.
constexpr std::array<std::string_view, 5> kBareStreams = {"aac", "ac3", "eac3", "loas", "mp3"};
constexpr double kSmallestLoss = 0.5;  // Seconds, of the length that a header states.

// The size that a WAV's header gives its file. 0 for other formats, and for the huge ones that mean "unknown".
Index declared_wave_bytes(AVIOContext* input) {
  const bool is_riff = avio_rb32(input) == MKBETAG('R', 'I', 'F', 'F');
  const Index size = avio_rl32(input);
  avio_seek(input, 0, SEEK_SET);  // Within the buffer, so it works on a pipe too.
  return is_riff && size < 0x7FFF0000 ? size : 0;
}

class Media : public AudioSource {
 public:
  Media(const fs::path& path, std::optional<std::string_view> content, Index rate, Watcher& watcher)
      : name_(path == "-" ? "standard input" : path),
        rate_(rate),
        watcher_(watcher),
        input_(path, content, watcher),
        resampler_(rate) {
    open_container();
    open_decoder();
  }

  Index read(std::span<float> out) override {
    Index filled = 0;
    while (filled < std::ssize(out)) {
      if (used_ < std::ssize(ready_)) {
        const Index count = std::min(std::ssize(ready_) - used_, std::ssize(out) - filled);
        std::copy_n(&ready_[used_], count, &out[filled]);
        used_ += count;
        filled += count;
      } else if (!refill()) {
        break;
      }
    }
    return filled;
  }

  std::optional<double> expected_seconds() const override {
    if (container_->duration <= 0 || input_.context()->seekable == 0) return std::nullopt;
    return static_cast<double>(container_->duration) / AV_TIME_BASE;
  }

 private:
  void open_container() {
    av_log_set_level(AV_LOG_QUIET);
    AVFormatContext* container = avformat_alloc_context();
    if (container == nullptr) throw std::bad_alloc();
    container->pb = input_.context();
    // Demuxers reach other files through this callback, or through protocols, of which the list allows none.
    container->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
      return AVERROR(EPERM);
    };
    container->protocol_whitelist = av_strdup("none");
    declared_bytes_ = declared_wave_bytes(input_.context());
    const AVInputFormat* demuxer = nullptr;
    AVDictionary* options = nullptr;
    if (const auto raw = read_big_endian_wave_header(input_.context())) {
      demuxer = av_find_input_format(raw->demuxer.c_str());
      av_dict_set_int(&options, "sample_rate", raw->rate, 0);
      av_dict_set(&options, "ch_layout", fmt::format("{}C", raw->channels).c_str(), 0);
    }
    int status = avformat_open_input(&container, /*url=*/"", demuxer, &options);
    av_dict_free(&options);
    container_.reset(container);
    if (status >= 0) status = avformat_find_stream_info(container, nullptr);
    input_.rethrow_failure();
    if (status >= 0) return;
    if (input_.context()->bytes_read == 0) fail("{} is empty", name_);
    fail("{} is not audio or video that can be read on its own ({})", name_, describe_status(status));
  }

  void open_decoder() {
    const AVCodec* codec = nullptr;
    const int index = av_find_best_stream(container_.get(), AVMEDIA_TYPE_AUDIO, -1, -1, &codec, 0);
    if (index == AVERROR_DECODER_NOT_FOUND) fail("{} has sound in a format that FFmpeg cannot decode", name_);
    if (index < 0) fail("{} has no sound track", name_);
    for (AVStream* stream : std::span(container_->streams, container_->nb_streams)) {
      if (stream->index != index) stream->discard = AVDISCARD_ALL;
    }
    stream_ = container_->streams[index];
    decoder_.reset(avcodec_alloc_context3(codec));
    if (!decoder_ || !packet_ || !frame_) throw std::bad_alloc();
    int status = avcodec_parameters_to_context(decoder_.get(), stream_->codecpar);
    decoder_->pkt_timebase = stream_->time_base;
    if (status >= 0) status = avcodec_open2(decoder_.get(), codec, nullptr);
    if (status < 0) fail("{}: cannot decode its {} sound ({})", name_, codec->name, describe_status(status));
    if (container_->start_time != AV_NOPTS_VALUE) clock_ = static_cast<double>(container_->start_time) / AV_TIME_BASE;
  }

  // Replaces `ready_` with what comes next, which may be nothing yet. False at the end.
  bool refill() {
    ready_.clear();
    used_ = 0;
    if (gap_ > 0) {
      ready_.resize(std::min(gap_, kSampleRate));
      gap_ -= std::ssize(ready_);
    } else if (frame_->nb_samples > 0) {
      take_frame();
    } else if (ended_) {
      return false;
    } else if (decode_frame()) {
      gap_ = gap_before_frame();
      if (gap_ > 0) resampler_.flush(ready_);
    } else {
      finish();
    }
    return true;
  }

  void take_frame() {
    try {
      resampler_.add(*frame_, ready_);
    } catch (const Error& error) {
      fail("{}: {}", name_, error.what());
    }
    clock_ += static_cast<double>(frame_->nb_samples) / frame_->sample_rate;
    decoded_any_ = true;
    av_frame_unref(frame_.get());
  }

  bool is_bare() const { return std::ranges::count(kBareStreams, container_->iformat->name) > 0; }

  Index gap_before_frame() {
    if (frame_->best_effort_timestamp == AV_NOPTS_VALUE || is_bare()) return 0;
    const double gap = static_cast<double>(frame_->best_effort_timestamp) * av_q2d(stream_->time_base) - clock_;
    if (std::abs(gap) < kSmallestGap) return 0;
    const bool broadcast = (container_->iformat->flags & AVFMT_TS_DISCONT) != 0;
    if (gap < 0 && !broadcast) return 0;  // One wrong timestamp must not make a gap of the way back.
    clock_ += gap;
    return gap > 0 && gap <= (broadcast ? kLongestBroadcastGap : kLongestGap)
               ? static_cast<Index>(gap * static_cast<double>(rate_))
               : 0;
  }

  bool decode_frame() {
    for (;;) {
      const int status = avcodec_receive_frame(decoder_.get(), frame_.get());
      if (status >= 0) return true;
      if (status == AVERROR_EOF || draining_) return false;
      if (status != AVERROR(EAGAIN)) damage_ = status;
      send_packet();
    }
  }

  void send_packet() {
    watcher_.poll();
    int status = av_read_frame(container_.get(), packet_.get());
    input_.rethrow_failure();
    if (status == AVERROR(EAGAIN) && avio_feof(input_.context()) == 0) {
      damage_ = AVERROR_INVALIDDATA;  // MPEG-TS has lost its place, and looks for it a stretch at a time.
    } else if (status < 0) {
      if (status != AVERROR_EOF) damage_ = status;
      avcodec_send_packet(decoder_.get(), nullptr);
      draining_ = true;
    } else if (packet_->stream_index == stream_->index) {
      status = avcodec_send_packet(decoder_.get(), packet_.get());
      if (status < 0) damage_ = status;
    }
    av_packet_unref(packet_.get());
  }

  // These formats decode without complaint up to wherever they were cut.
  bool ends_early() const {
    if (input_.context()->seekable != 0 && avio_size(input_.context()) < declared_bytes_) return true;
    return is_bare() && container_->duration_estimation_method == AVFMT_DURATION_FROM_STREAM &&
           clock_ + kSmallestLoss < static_cast<double>(container_->duration) / AV_TIME_BASE;
  }

  void finish() {
    ended_ = true;
    resampler_.flush(ready_);
    if (damage_ == 0 && ends_early())
      watcher_.warn(fmt::format("{} is cut short: its header states more sound", name_));
    if (damage_ == 0) return;
    if (!decoded_any_) fail("{} is damaged: none of its sound can be decoded ({})", name_, describe_status(damage_));
    watcher_.warn(fmt::format("{} is damaged or cut short, and part of its sound was skipped ({})", name_,
                              describe_status(damage_)));
  }

  std::string name_;
  Index rate_;
  Watcher& watcher_;
  ByteInput input_;
  Owned<AVFormatContext, avformat_close_input> container_;
  const AVStream* stream_ = nullptr;
  Owned<AVCodecContext, avcodec_free_context> decoder_;
  Owned<AVPacket, av_packet_free> packet_{av_packet_alloc()};
  Owned<AVFrame, av_frame_free> frame_{av_frame_alloc()};  // Holds samples while a gap before them is served.
  Resampler resampler_;

  std::vector<float> ready_;
  Index used_ = 0;
  Index gap_ = 0;
  Index declared_bytes_ = 0;
  double clock_ = 0;  // The timestamp that the next frame should have.
  int damage_ = 0;    // FFmpeg's latest complaint.
  bool decoded_any_ = false;
  bool draining_ = false;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<AudioSource> open_media(const fs::path& path, Watcher& watcher) {
  return std::make_unique<Media>(path, std::nullopt, kSampleRate, watcher);
}

std::unique_ptr<AudioSource> open_media_bytes(std::string_view content, const std::string& name, Watcher& watcher,
                                              Index rate) {
  return std::make_unique<Media>(name, content, rate, watcher);
}

}  // namespace gloam
