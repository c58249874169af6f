// The microphone, through the system's own arecord, which knows how its sound is set up.
#pragma once

#include <sys/types.h>

#include <string>

namespace gloam::cli {

class Microphone {
 public:
  Microphone();
  Microphone(const Microphone&) = delete;
  Microphone& operator=(const Microphone&) = delete;
  ~Microphone();

  // A pipe of 16-bit samples at 16 kHz.
  std::string path() const { return "/dev/fd/" + std::to_string(pipe_); }

  // For when the pipe has ended: waits for the recorder, and throws if it failed.
  void expect_no_failure();

 private:
  int pipe_ = -1;
  pid_t recorder_ = 0;
};

}  // namespace gloam::cli
