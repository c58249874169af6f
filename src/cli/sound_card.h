// The microphone and the speakers, through the system's own arecord and aplay, which know how its sound is set up.
// Both carry one channel of 16-bit samples.
#pragma once

#include "base/child_process.h"
#include "base/types.h"

namespace gloam::cli {

class Microphone {
 public:
  Microphone(Index rate, std::string_view purpose);

  int pipe() const { return recorder_.output(); }
  std::string path() const { return "/dev/fd/" + std::to_string(pipe()); }

  // For when the pipe has ended: waits for the recorder, and throws if it failed.
  void expect_no_failure(Watcher& watcher);

 private:
  ChildProcess recorder_;
};

class Speakers {
 public:
  Speakers(Index rate, std::string_view purpose);

  // Waits only while a few seconds of sound are queued.
  void play(std::string_view pcm, Watcher& watcher) const;
  // Returns once all has been heard.
  void finish(Watcher& watcher);

 private:
  ChildProcess player_;
};

}  // namespace gloam::cli
