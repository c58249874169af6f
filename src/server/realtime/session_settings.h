// What a Realtime session has been told to do.
#pragma once

#include "audio/pcm.h"
#include "server/services.h"

namespace gloam::server {

struct WireFormat {
  PcmCoding coding = PcmCoding::kLinear;
  Index rate = 24000;

  bool operator==(const WireFormat&) const = default;
};

struct TurnDetection {
  double threshold = 0.5;
  Index padding_samples = 0;  // Kept before the speech.
  Index silence_samples = 0;  // That ends a turn.
  bool responds = true;
  bool interrupts = true;
};

class SessionSettings {
 public:
  SessionSettings(const Services& services, bool only_transcribes);

  // With a client's partial settings merged in. Throws, naming the key, for any that is wrong.
  SessionSettings updated(const ToolJson& changes, const Services& services) const;

  // As the protocol shows them.
  ToolJson shown;

  bool only_transcribes = false;
  WireFormat input;
  WireFormat output;
  TranscribeOptions hearing;
  std::optional<TurnDetection> turns;
  std::string instructions;
  ChatOptions chat;
  bool speaks = false;
  Voice voice;
  SpeakOptions speech;

 private:
  SessionSettings() = default;
  void read(const Services& services);
};

}  // namespace gloam::server
