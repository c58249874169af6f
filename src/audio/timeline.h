// Tells a gap in a sound track, which is silence, from a clock that was reset.
#pragma once

#include <map>

namespace gloam {

// All times are timestamps in seconds.
class Timeline {
 public:
  // Broadcast formats, such as MPEG-TS, reset their clocks routinely.
  Timeline(double start, bool is_broadcast) : now_(start), is_broadcast_(is_broadcast) {}

  // The timestamp that the next sound should have.
  double now() const { return now_; }
  void advance(double seconds) { now_ += seconds; }

  void add_picture(int stream, double time);

  // Goes on to sound that is stamped `time`, and returns the seconds of silence before it.
  double jump_to(double time);

 private:
  struct Stretch {
    double from;
    double to;
  };

  double now_;
  bool is_broadcast_;
  std::map<int, Stretch> pictures_;  // By stream: its latest stretch without a jump.
};

}  // namespace gloam
