#include "audio/ffmpeg/sound_writer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "audio/ffmpeg/interface.h"
#include "base/error.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
}

namespace gloam {
namespace {

constexpr int kBufferBytes = 1 << 16;

constexpr std::array<SoundFormat, 6> kFormats = {{{"wav", "audio/wav", "wav", "pcm_s16le"},
                                                  {"mp3", "audio/mpeg", "mp3", "libmp3lame", 96'000},
                                                  {"opus", "audio/ogg", "ogg", "libopus", 48'000},
                                                  {"flac", "audio/flac", "flac", "flac"},
                                                  {"aac", "audio/aac", "adts", "aac", 96'000},
                                                  {"pcm", "audio/pcm", "s16le", "pcm_s16le"}}};

void free_muxer(AVFormatContext** muxer) { avformat_free_context(*muxer); }

void free_output(AVIOContext** output) {
  av_free((*output)->buffer);
  avio_context_free(output);
}

}  // namespace

std::vector<std::string> sound_format_names() {
  std::vector<std::string> names;
  names.reserve(kFormats.size());
  for (const SoundFormat& format : kFormats) names.emplace_back(format.name);
  return names;
}

const SoundFormat* find_sound_format(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &SoundFormat::name);
  return found != kFormats.end() ? found : nullptr;
}

class SoundWriter::Encoder {
 public:
  Encoder(const SoundFormat& format, Index sample_rate, ByteSink sink) : format_(format), sink_(std::move(sink)) {
    av_log_set_level(AV_LOG_QUIET);
    const AVCodec* codec = avcodec_find_encoder_by_name(format.encoder);
    if (codec == nullptr) fail("this FFmpeg has no {} encoder; choose another format", format.name);
    AVFormatContext* muxer = nullptr;
    check(avformat_alloc_output_context2(&muxer, nullptr, format.muxer, nullptr));
    muxer_.reset(muxer);
    muxer->flags |= AVFMT_FLAG_BITEXACT;  // No random serial numbers or version tags.
    codec_.reset(avcodec_alloc_context3(codec));
    AVStream* stream = avformat_new_stream(muxer, nullptr);
    if (!codec_ || !packet_ || !frame_ || stream == nullptr) throw std::bad_alloc();
    codec_->sample_fmt = format.name == "mp3" || format.name == "aac" ? AV_SAMPLE_FMT_FLTP : AV_SAMPLE_FMT_S16;
    codec_->sample_rate = static_cast<int>(sample_rate);
    codec_->time_base = stream->time_base = {1, codec_->sample_rate};
    codec_->bit_rate = format.bits_per_second;
    av_channel_layout_default(&codec_->ch_layout, 1);
    check(avcodec_open2(codec_.get(), codec, nullptr));
    check(avcodec_parameters_from_context(stream->codecpar, codec_.get()));
    open_output();
  }

  void add(std::span<const float> samples) {
    if (!std::exchange(started_, true)) check(avformat_write_header(muxer_.get(), nullptr));
    held_.insert(held_.end(), samples.begin(), samples.end());
    const std::size_t frame_size = codec_->frame_size > 0 ? codec_->frame_size : held_.size();
    std::span<const float> rest = held_;
    for (; !rest.empty() && rest.size() >= frame_size; rest = rest.subspan(frame_size)) encode(rest.first(frame_size));
    held_.erase(held_.begin(), held_.end() - std::ssize(rest));
    check(av_write_frame(muxer_.get(), nullptr));
    avio_flush(output_.get());
    check(output_->error);
  }

  void finish() {
    add({});
    if (!held_.empty()) encode(held_);
    send(nullptr);
    check(av_write_trailer(muxer_.get()));
  }

 private:
  void open_output() {
    const auto on_write = [](void* self, const std::uint8_t* bytes, int size) {
      auto& encoder = *static_cast<Encoder*>(self);
      try {
        encoder.write({reinterpret_cast<const char*>(bytes), static_cast<std::size_t>(size)});
        return size;
      } catch (...) {
        encoder.failure_ = std::current_exception();  // It cannot pass through FFmpeg.
        return AVERROR_EXIT;
      }
    };
    const auto on_seek = [](void* self, std::int64_t offset, int whence) -> std::int64_t {
      return whence == SEEK_SET ? static_cast<Encoder*>(self)->position_ = offset : -1;
    };
    output_.reset(avio_alloc_context(static_cast<unsigned char*>(av_malloc(kBufferBytes)), kBufferBytes,
                                     /*write_flag=*/1, this, nullptr, on_write, sink_.overwrite ? +on_seek : nullptr));
    if (!output_) throw std::bad_alloc();
    muxer_->pb = output_.get();
  }

  void write(std::string_view bytes) {
    const std::size_t old = std::min<std::size_t>(size_ - position_, bytes.size());
    if (old > 0) sink_.overwrite(position_, bytes.substr(0, old));
    if (old < bytes.size()) sink_.append(bytes.substr(old));
    size_ = std::max(size_, position_ += std::ssize(bytes));
  }

  void check(int status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status < 0) fail("cannot encode the sound as {}: {}", format_.name, describe_status(status));
  }

  void encode(std::span<const float> samples) {
    av_frame_unref(frame_.get());
    frame_->format = codec_->sample_fmt;
    frame_->ch_layout = codec_->ch_layout;
    frame_->nb_samples = static_cast<int>(samples.size());
    frame_->pts = std::exchange(encoded_, encoded_ + std::ssize(samples));
    check(av_frame_get_buffer(frame_.get(), 0));
    if (codec_->sample_fmt == AV_SAMPLE_FMT_FLTP) {
      std::ranges::copy(samples, reinterpret_cast<float*>(frame_->data[0]));
    } else {
      std::ranges::transform(samples, reinterpret_cast<std::int16_t*>(frame_->data[0]), [](float sample) {
        return static_cast<std::int16_t>(std::clamp(std::lrint(sample * 32768), -32768L, 32767L));
      });
    }
    send(frame_.get());
  }

  void send(const AVFrame* frame) {
    check(avcodec_send_frame(codec_.get(), frame));
    for (;;) {
      const int status = avcodec_receive_packet(codec_.get(), packet_.get());
      if (status == AVERROR(EAGAIN) || status == AVERROR_EOF) return;
      check(status);
      av_packet_rescale_ts(packet_.get(), codec_->time_base, muxer_->streams[0]->time_base);
      check(av_write_frame(muxer_.get(), packet_.get()));
    }
  }

  const SoundFormat& format_;
  ByteSink sink_;
  Owned<AVIOContext, free_output> output_;
  Owned<AVFormatContext, free_muxer> muxer_;
  Owned<AVCodecContext, avcodec_free_context> codec_;
  Owned<AVPacket, av_packet_free> packet_{av_packet_alloc()};
  Owned<AVFrame, av_frame_free> frame_{av_frame_alloc()};
  std::vector<float> held_;  // Less than one of the encoder's frames.
  bool started_ = false;
  Index encoded_ = 0;
  Index position_ = 0;
  Index size_ = 0;
  std::exception_ptr failure_;
};

SoundWriter::SoundWriter(const SoundFormat& format, Index sample_rate, ByteSink sink)
    : encoder_(std::make_unique<Encoder>(format, sample_rate, std::move(sink))) {}
SoundWriter::~SoundWriter() = default;
void SoundWriter::add(std::span<const float> samples) { encoder_->add(samples); }
void SoundWriter::finish() { encoder_->finish(); }

}  // namespace gloam
