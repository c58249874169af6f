// Where a recording ends, by the sizes that its container states. FFmpeg's demuxers do not report that a file stops
// before that point or goes on past it, and most of them stop at the first of several recordings that were joined.
#pragma once

#include <cstdint>

#include "audio/ffmpeg/byte_input.h"

namespace gloam {

enum class Container : std::uint8_t {
  kOther,
  kWave,  // With RF64 and BW64.
  kBigEndianWave,
  kWave64,
  kAiff,
  kRiff,  // AVI, mainly.
  kAu,
  kCaf,
  kMp4,
  kMatroska,  // With WebM.
  kOgg,
  kAsf,
  kFlv,
};

// The offset after any ID3 and APE tags at `offset`. A pipe forgets them.
Index skip_tags(ByteInput& input, Index offset);

// True if all that follows `offset` is a scrap or a little padding.
bool is_spent(ByteInput& input, Index offset);

// Walks a container's outermost elements (chunks, boxes or pages), only as far as it is asked, so a pipe will do.
// Offsets are the input's. Where the walk meets what it does not know, the recording has all the rest of the input.
class Layout {
 public:
  Layout(ByteInput& input, Index begin);

  Container container() const { return container_; }

  // An offset up to which the demuxer may read. It lies past `offset`, unless that is at or past the last such byte.
  Index readable_end(Index offset);

  // Walks to the end, and returns the offset there, unless it has all the rest. A pipe forgets what it passes.
  std::optional<Index> finish();

  // After finish().
  bool is_cut_short() const { return cut_short_; }
  bool outgrew_its_header() const { return outgrew_; }

 private:
  struct Chunks;
  static constexpr Index kEndless = Index{1} << 62;

  void step();
  void pass(Index size, Index slack = 0);
  void take_the_rest();

  const Chunks& chunks() const;
  void step_to_sound_chunk(std::string_view head);
  void step_past_sound_chunk();
  void step_in_unsized_sound();
  void step_in_mp4(std::string_view head);
  void step_in_matroska(std::string_view head);
  void step_in_ogg(std::string_view head);
  void step_in_simple_container(std::string_view head);

  ByteInput& input_;
  Index begin_;
  Container container_;
  Index end_;  // Of the elements so far.
  Index steps_ = 0;
  bool complete_ = false;
  bool past_header_ = false;  // From here on, a container's signature begins another recording.
  Index promised_end_ = 0;    // An input that ends before this is cut short.
  bool cut_short_ = false;

  // For WAV and its like.
  Index form_end_ = 0;
  std::optional<Index> long_sound_size_;  // RF64's.
  Index sound_size_ = 0;
  Index sound_end_ = kEndless;  // The demuxer would take a WAV's later chunks for sound.
  bool has_format_ = false;
  bool in_trailer_ = false;
  bool unsized_ = false;
  bool outgrew_ = false;

  bool lacks_last_page_ = false;  // For Ogg.
};

}  // namespace gloam
