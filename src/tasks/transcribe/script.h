// A text that the user already has, shared out among the pieces of its recording by what was heard in each.
#pragma once

#include <span>

#include "tasks/transcribe/segment.h"

namespace gloam {

class Script {
 public:
  explicit Script(std::string_view text);

  // Words of the script, in a segment for each line or sentence, and the seconds of a piece within which they are said.
  struct Passage {
    double start;
    double end;
    std::vector<Segment> segments;
  };

  // The next words, as far as they go with what was heard in a piece. Speech that is not in the script parts them.
  std::vector<Passage> take(std::span<const Segment> heard, double seconds, bool is_last);
  std::vector<Segment> take_rest() { return take_up_to(whole_.words.size()); }

 private:
  std::vector<Segment> take_up_to(std::size_t end);

  Segment whole_;
  std::size_t next_ = 0;
};

}  // namespace gloam
