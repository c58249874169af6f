// The decoded frames of one recording.
#pragma once

#include <optional>

#include "audio/ffmpeg/interface.h"
#include "audio/ffmpeg/window.h"
#include "audio/source.h"
#include "audio/timeline.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
}

namespace gloam {

class SoundTrack {
 public:
  // The extension of `file_name` is for formats that have no signature. Throws if there is no sound to decode.
  SoundTrack(Window& window, std::string name, const fs::path& file_name, const SoundChoice& choice, Watcher& watcher);

  // Fills `frame`, and returns the seconds of silence before it. Nothing at the end.
  std::optional<double> decode(AVFrame& frame);

  // What the header states, or FFmpeg's guess from the first frames' bit rate.
  std::optional<double> seconds() const;
  bool length_is_guessed() const { return container_->duration_estimation_method == AVFMT_DURATION_FROM_BITRATE; }

  // At the end: whether the header states a longer time than there was.
  bool ended_early() const;

  // FFmpeg's latest complaint, or 0.
  int damage() const { return damage_; }

 private:
  void open_container(const fs::path& file_name);
  const AVInputFormat* recognise(const fs::path& file_name, AVDictionary*& options);
  int find_sound();
  int choose_track(int usual) const;
  void open_decoder(int index);
  bool read_packet();
  void send_packet();
  bool is_broadcast() const { return (container_->iformat->flags & AVFMT_TS_DISCONT) != 0; }
  std::span<AVStream*> streams() const { return {container_->streams, container_->nb_streams}; }

  Window& window_;
  std::string name_;
  const SoundChoice& choice_;
  Watcher& watcher_;
  Owned<AVFormatContext, avformat_close_input> container_;
  const AVStream* stream_ = nullptr;
  Owned<AVCodecContext, avcodec_free_context> decoder_;
  Owned<AVPacket, av_packet_free> packet_{av_packet_alloc()};
  Timeline timeline_{0, false};
  int damage_ = 0;
  bool holds_packet_ = false;
  bool draining_ = false;
};

}  // namespace gloam
