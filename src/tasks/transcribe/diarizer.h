// Says who speaks each word of one recording, and cuts its segments where the speaker changes.
#pragma once

#include <functional>
#include <map>

#include "audio/piece.h"
#include "tasks/transcribe/segment.h"
#include "tasks/transcribe/speaker_clusters.h"
#include "tasks/transcribe/speaker_encoder.h"

namespace gloam {

class Diarizer {
 public:
  // A `count` of 0 is for as many as there seem to be. The encoder must outlive it.
  Diarizer(SpeakerEncoder& encoder, Index count) : encoder_(encoder), count_(count) {}

  // Pieces come in the recording's order.
  void listen(const Piece& piece, Watcher& watcher);

  // By all that it has heard so far. Speakers are lettered in the order in which they first speak.
  std::vector<Segment> label(std::span<const Segment> segments, bool has_heard_all);

 private:
  // Keeps each speaker's letter, by matching a new set of centres with the voices that first got those letters.
  void adopt(std::vector<std::vector<float>> centres);

  SpeakerEncoder& encoder_;
  Index count_;
  std::vector<VoicePrint> prints_;
  std::vector<std::vector<float>> centres_;
  std::vector<Index> letters_;  // For each centre, or -1 until it has spoken.
  std::map<Index, std::vector<float>> first_voices_;
};

// The same, where each speaker has a channel: the first is A.
std::vector<Segment> label_by_channel(const Segment& segment, const AudioSource& source);

}  // namespace gloam
