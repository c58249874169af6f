#include "audio/ffmpeg/big_endian_wave.h"

#include <fmt/format.h>

extern "C" {
#include <libavformat/avio.h>
#include <libavutil/macros.h>
}

namespace gloam {
namespace {

constexpr unsigned kInteger = 1;
constexpr unsigned kFloat = 3;
constexpr unsigned kALaw = 6;
constexpr unsigned kMuLaw = 7;
constexpr unsigned kExtensible = 0xFFFE;

RawSamples read_format_chunk(AVIOContext* input) {
  unsigned encoding = avio_rb16(input);
  RawSamples raw;
  raw.channels = avio_rb16(input);
  raw.rate = avio_rb32(input);
  avio_skip(input, 6);  // Bytes a second, and bytes a frame.
  const unsigned bits = avio_rb16(input);
  if (encoding == kExtensible) {
    avio_skip(input, 8);  // The extension's size, the valid bits and the speaker mask.
    encoding = avio_rb32(input);
  }
  if (encoding == kInteger) raw.demuxer = bits == 8 ? "u8" : fmt::format("s{}be", bits);
  if (encoding == kFloat) raw.demuxer = fmt::format("f{}be", bits);
  if (encoding == kALaw || encoding == kMuLaw) raw.demuxer = encoding == kALaw ? "alaw" : "mulaw";
  return raw;
}

}  // namespace

std::optional<RawSamples> read_big_endian_wave_header(AVIOContext* input) {
  if (avio_rb32(input) != MKBETAG('R', 'I', 'F', 'X')) {
    avio_seek(input, 0, SEEK_SET);  // Within the buffer, so it works on a pipe too.
    return std::nullopt;
  }
  avio_skip(input, 8);  // The file's size, and "WAVE".
  RawSamples raw;
  while (avio_feof(input) == 0) {
    const unsigned tag = avio_rb32(input);
    const Index size = avio_rb32(input);
    if (tag == MKBETAG('d', 'a', 't', 'a')) break;
    const Index end = avio_tell(input) + round_up(size, 2);
    if (tag == MKBETAG('f', 'm', 't', ' ')) raw = read_format_chunk(input);
    if (end < avio_tell(input) || avio_seek(input, end, SEEK_SET) < 0) break;
  }
  return raw;
}

}  // namespace gloam
