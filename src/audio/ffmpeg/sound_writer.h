// Samples into the bytes of a sound file, as they come.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "base/types.h"

namespace gloam {

struct SoundFormat {
  std::string_view name;  // Also its usual extension.
  std::string_view media_type;
  const char* muxer;
  const char* encoder;
  Index bits_per_second = 0;
};

std::vector<std::string> sound_format_names();

// Null for an unknown name.
const SoundFormat* find_sound_format(std::string_view name);

struct ByteSink {
  std::function<void(std::string_view bytes)> append;
  // If set, the header is completed at the end. Otherwise it leaves the length unknown, as a stream's does.
  std::function<void(Index offset, std::string_view bytes)> overwrite;
};

// One channel.
class SoundWriter {
 public:
  SoundWriter(const SoundFormat& format, Index sample_rate, ByteSink sink);
  ~SoundWriter();

  // Hands on all that the encoder does not need to hold back. Nothing reaches the sink before the first call.
  void add(std::span<const float> samples);
  void finish();

 private:
  class Encoder;
  std::unique_ptr<Encoder> encoder_;
};

}  // namespace gloam
