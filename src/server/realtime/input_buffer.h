// The sound that a Realtime client sends, and the turns in it.
#pragma once

#include "audio/ffmpeg/rate_converter.h"
#include "server/realtime/session_settings.h"

namespace gloam::server {

// Positions are in samples at 16 kHz, from the session's start.
class InputBuffer {
 public:
  struct Listener {
    std::function<void(Index position)> on_start;
    std::function<void(Index position, std::vector<float> turn)> on_stop;
  };

  explicit InputBuffer(Listener listener) : listener_(std::move(listener)) {}

  // Without turn detection, it throws if the buffer would pass its limit.
  void append(std::string_view bytes, const SessionSettings& settings, TranscriptionService& asr);
  // Empties it, and ends any turn under way without a word to the listener.
  std::vector<float> take();

 private:
  void judge_step(float probability, const TurnDetection& turns);
  void drop_before(Index position);

  Listener listener_;
  WireFormat format_;
  RateConverter converter_{format_.rate, kSampleRate};
  std::string odd_byte_;
  std::vector<float> samples_;
  Index first_ = 0;   // The position of those.
  Index judged_ = 0;  // Up to here, the detector has heard them.
  SpeechDetector::Memory memory_;
  bool is_in_turn_ = false;
  Index speech_samples_ = 0;  // In a row, before a turn.
  Index silent_samples_ = 0;  // In a row, within one.
};

}  // namespace gloam::server
