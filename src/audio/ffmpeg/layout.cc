#include "audio/ffmpeg/layout.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace gloam {
namespace {

using namespace std::string_view_literals;

constexpr Index kHeadBytes = 32;  // Holds any signature, and any element's header.
constexpr Index kSearchBytes = 1 << 14;
constexpr Index kLongestScrap = 1024;
constexpr Index kLongestPadding = 1 << 16;
constexpr Index kHugeSize = Index{1} << 60;
// Some writers count their header into the size of what follows it.
constexpr Index kHeaderSlack = 64;
// Of a chunk that lies outside the size stated for the whole file. Samples seldom spell a name and so small a size.
constexpr Index kLargestStrayChunk = 1 << 24;

bool has_at(std::string_view bytes, std::size_t offset, std::string_view text) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(text);
}

// Unsigned, and at most kHugeSize. Missing bytes count as 0.
Index number_at(std::string_view bytes, Index offset, Index width, std::endian order = std::endian::big) {
  std::uint64_t value = 0;
  for (Index i = 0; i < width; ++i) {
    const Index at = offset + (order == std::endian::big ? i : width - 1 - i);
    value = value << 8 | (at < std::ssize(bytes) ? static_cast<std::uint8_t>(bytes[at]) : 0U);
  }
  return static_cast<Index>(std::min<std::uint64_t>(value, kHugeSize));
}

// What programs write into 32 bits when they cannot know the size: about 2^31 (arecord, SoX) or 2^32 (FFmpeg).
bool is_placeholder(Index size) { return (size >= 0x7EFF0000 && size <= 0x80010000) || size >= 0xFFFF0000; }

bool is_name(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](char c) { return c >= ' ' && c <= 'z'; });
}

Container container_of(std::string_view head) {
  using enum Container;
  if (has_at(head, 8, "WAVE")) {
    if (head.starts_with("RIFF") || head.starts_with("RF64") || head.starts_with("BW64")) return kWave;
    if (head.starts_with("RIFX")) return kBigEndianWave;
  }
  if (head.starts_with("RIFF") && !has_at(head, 8, "AVIX")) return kRiff;  // AVIX continues an AVI.
  if (head.starts_with("riff\x2E\x91\xCF\x11")) return kWave64;
  if (head.starts_with("FORM") && has_at(head, 8, "AIF")) return kAiff;
  if (head.starts_with(".snd\0"sv)) return kAu;
  if (head.starts_with("caff\0"sv)) return kCaf;
  if (has_at(head, 4, "ftyp")) return kMp4;
  if (head.starts_with("\x1A\x45\xDF\xA3")) return kMatroska;
  if (head.starts_with("OggS\0"sv) && (number_at(head, 5, 1) & 2) != 0) return kOgg;  // A stream's first page.
  if (head.starts_with("\x30\x26\xB2\x75\x8E\x66\xCF\x11")) return kAsf;
  if (head.starts_with("FLV\x01")) return kFlv;
  return kOther;
}

// 0 if no tag starts here.
Index tag_size(std::string_view head) {
  if (head.starts_with("TAG")) return 128;
  if (head.starts_with("APETAGEX")) return 32 + number_at(head, 12, 4, std::endian::little);
  if (!head.starts_with("ID3") || number_at(head, 3, 1) > 4 || (number_at(head, 6, 4) & 0x80808080) != 0) return 0;
  Index size = 0;
  for (Index at = 6; at < 10; ++at) size = size << 7 | number_at(head, at, 1);
  const bool has_footer = number_at(head, 3, 1) == 4 && (number_at(head, 5, 1) & 0x10) != 0;
  return size + (has_footer ? 20 : 10);
}

}  // namespace

Index skip_tags(ByteInput& input, Index offset) {
  for (Index size = 1; size > 0; offset += size) {
    input.forget_before(offset);
    size = tag_size(input.read(offset, kHeadBytes));
  }
  return offset;
}

bool is_spent(ByteInput& input, Index offset) {
  const std::string start = input.read(offset, kLongestScrap);
  if (std::ssize(start) < kLongestScrap) return container_of(start) == Container::kOther;
  const auto is_blank = [](std::string_view bytes) { return bytes.find_first_not_of('\0') == std::string::npos; };
  if (!is_blank(start)) return false;
  const std::string rest = input.read(offset, kLongestPadding);
  return std::ssize(rest) < kLongestPadding && is_blank(rest);
}

Layout::Layout(ByteInput& input, Index begin)
    : input_(input), begin_(begin), container_(container_of(input.read(begin, kHeadBytes))), end_(begin) {}

Index Layout::readable_end(Index offset) {
  while (!complete_ && end_ <= offset && sound_end_ == kEndless) step();
  return std::min(end_, sound_end_);
}

std::optional<Index> Layout::finish() {
  for (;;) {
    // Each promise is checked as it is passed, since a pipe cannot go back to it.
    if (const Index promised = std::exchange(promised_end_, 0); promised > begin_) {
      input_.forget_before(promised - 1);
      cut_short_ = input_.read(promised - 1, 1).empty();
    }
    if (complete_) break;
    input_.forget_before(end_);
    step();
  }
  cut_short_ = cut_short_ || lacks_last_page_;
  return end_ == kEndless ? std::nullopt : std::optional(end_);
}

void Layout::step() {
  using enum Container;
  const std::string head = input_.read(end_, kHeadBytes);
  if (head.empty()) {
    complete_ = true;
    return;
  }
  promised_end_ = 0;  // It was kept.
  if (past_header_ && container_of(head) != kOther) {
    complete_ = true;
    lacks_last_page_ = false;  // A radio station may begin the next track without it.
    return;
  }
  switch (container_) {
    case kWave:
    case kBigEndianWave:
    case kWave64:
    case kAiff:
      if (unsized_) {
        step_in_unsized_sound();
      } else if (past_header_) {
        step_past_sound_chunk();
      } else {
        step_to_sound_chunk(head);
      }
      break;
    case kMp4:
      step_in_mp4(head);
      break;
    case kMatroska:
      step_in_matroska(head);
      break;
    case kOgg:
      step_in_ogg(head);
      break;
    default:
      step_in_simple_container(head);
  }
  ++steps_;
}

// An element that must be there, but for `slack` bytes.
void Layout::pass(Index size, Index slack) {
  end_ += size;
  promised_end_ = end_ - slack;
}

void Layout::take_the_rest() {
  end_ = kEndless;
  complete_ = true;
}

// A chunk is a name, a size, its content and padding.
struct Layout::Chunks {
  Index first;  // Its offset in the file.
  Index name_bytes;
  Index size_bytes;
  std::endian order;
  Index alignment;
  bool size_counts_header;
  std::string_view sound_name;

  Index header_bytes() const { return name_bytes + size_bytes; }
  Index content_size(std::string_view head) const {
    const Index size = number_at(head, name_bytes, size_bytes, order);
    return size_counts_header && size < kHugeSize ? std::max<Index>(size - header_bytes(), 0) : size;
  }
};

const Layout::Chunks& Layout::chunks() const {
  static constexpr Chunks kWave{12, 4, 4, std::endian::little, 2, false, "data"};
  static constexpr Chunks kBigEndianWave{12, 4, 4, std::endian::big, 2, false, "data"};
  static constexpr Chunks kWave64{40, 16, 8, std::endian::little, 8, true, "data"};
  static constexpr Chunks kAiff{12, 4, 4, std::endian::big, 2, false, "SSND"};
  if (container_ == Container::kWave) return kWave;
  if (container_ == Container::kBigEndianWave) return kBigEndianWave;
  return container_ == Container::kWave64 ? kWave64 : kAiff;
}

void Layout::step_to_sound_chunk(std::string_view head) {
  const Chunks& format = chunks();
  const Index size = format.content_size(head);
  const bool is_sized = format.size_bytes == 4 ? !is_placeholder(size) : size < kHugeSize;
  if (steps_ == 0) {
    if (is_sized) form_end_ = end_ + format.header_bytes() + size;
    end_ += format.first;
  } else if (!head.starts_with(format.sound_name)) {
    if (head.starts_with("ds64")) long_sound_size_ = number_at(head, 16, 8, std::endian::little);
    if (head.starts_with("fmt ")) has_format_ = true;
    end_ += format.header_bytes() + round_up(size, format.alignment);
  } else {
    past_header_ = true;
    end_ += format.header_bytes();
    sound_size_ = long_sound_size_.value_or(size);
    unsized_ = long_sound_size_ ? sound_size_ == kHugeSize : !is_sized;
    if (!unsized_) pass(sound_size_, std::min(kHeaderSlack, sound_size_));
  }
}

// More chunks may follow, or tags, or another recording, or the samples that a recorder wrote after its header.
void Layout::step_past_sound_chunk() {
  const Chunks& format = chunks();
  const bool is_wave = container_ == Container::kWave || container_ == Container::kBigEndianWave;
  const auto close_sound = [&] {
    if (is_wave && has_format_ && !in_trailer_) sound_end_ = end_;
    in_trailer_ = true;
  };
  // Not every writer pads.
  for (const Index at : {begin_ + round_up(end_ - begin_, format.alignment), end_}) {
    const std::string head = input_.read(at, kHeadBytes);
    const Index size = format.content_size(head);
    const Index chunk_end = at + format.header_bytes() + size;
    const bool is_foreign = container_of(head) != Container::kOther || tag_size(head) > 0;
    const bool is_chunk = std::ssize(head) >= format.header_bytes() && is_name(head.substr(0, 4)) &&
                          (chunk_end <= form_end_ || size < kLargestStrayChunk);
    if (!is_foreign && !is_chunk) continue;
    close_sound();
    end_ = is_foreign ? at : chunk_end;
    complete_ = is_foreign;
    return;
  }
  // A size of 0 is a placeholder too. Only WAV's demuxer can be told to read past any other.
  unsized_ = !in_trailer_ && (sound_size_ == 0 || (is_wave && !is_spent(input_, end_)));
  outgrew_ = unsized_ && sound_size_ > 0;
  complete_ = !unsized_;
}

// The samples run until the input ends or another WAV begins.
void Layout::step_in_unsized_sound() {
  const std::string bytes = input_.read(end_, kSearchBytes + kHeadBytes);
  Index size = std::min(std::ssize(bytes), kSearchBytes);
  for (std::size_t at = bytes.find("WAVE", 9); at != std::string::npos; at = bytes.find("WAVE", at + 1)) {
    if (container_of(std::string_view(bytes).substr(at - 8)) == Container::kOther) continue;
    size = static_cast<Index>(at) - 8;
    break;
  }
  end_ += size;
}

void Layout::step_in_mp4(std::string_view head) {
  const Index size = number_at(head, 0, 4) == 1 ? number_at(head, 8, 8) : number_at(head, 0, 4);
  if (size < 8 || size == kHugeSize || size == 0xFFFFFFFF) return take_the_rest();
  if (has_at(head, 4, "mdat")) past_header_ = true;
  if (has_at(head, 4, "mdat") || has_at(head, 4, "moof")) return pass(size);
  end_ += size;  // No promise: phones append things that are not boxes.
}

void Layout::step_in_matroska(std::string_view head) {
  // The header, the segment, its children, and those of a cluster.
  static constexpr auto kIds =
      std::to_array<Index>({0x1A45DFA3, 0x18538067, 0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1F43B675, 0x1C53BB6B,
                            0x1941A469, 0x1043A770, 0x1254C367, 0xEC, 0xBF, 0xE7, 0xA7, 0xAB, 0xA3, 0xA0});
  // An id or a size has a byte for each leading zero bit, and one more.
  const auto width_at = [&](Index at) {
    return Index{std::countl_zero(static_cast<std::uint8_t>(number_at(head, at, 1)))} + 1;
  };
  const Index id_width = width_at(0);
  const Index size_width = width_at(id_width);
  if (size_width > 8 || std::ranges::count(kIds, number_at(head, 0, id_width)) == 0) return take_the_rest();
  const Index all_ones = (Index{1} << (7 * size_width)) - 1;
  const Index size = number_at(head, id_width, size_width) & all_ones;
  past_header_ = true;
  // All ones is the unknown size of a live recording. Its children follow, and they have sizes.
  pass(id_width + size_width + (size == all_ones ? 0 : size));
}

void Layout::step_in_ogg(std::string_view head) {
  constexpr Index kPageHeaderBytes = 27;
  constexpr Index kFirstPage = 2;
  constexpr Index kLastPage = 4;
  if (!head.starts_with("OggS")) {  // Damage, or a tag. The demuxer looks for the next page too.
    const std::string bytes = input_.read(end_, kSearchBytes + 3);
    end_ += static_cast<Index>(std::min({bytes.find("OggS"), bytes.size(), std::size_t{kSearchBytes}}));
    return;
  }
  const Index flags = number_at(head, 5, 1);
  if ((flags & kFirstPage) == 0) past_header_ = true;
  lacks_last_page_ = (flags & kLastPage) == 0;
  const Index segments = number_at(head, kPageHeaderBytes - 1, 1);
  Index size = kPageHeaderBytes + segments;
  for (const char length : input_.read(end_ + kPageHeaderBytes, segments)) size += static_cast<std::uint8_t>(length);
  pass(size);
}

void Layout::step_in_simple_container(std::string_view head) {
  using enum Container;
  past_header_ = true;
  if (container_ == kRiff && head.starts_with("RIFF")) {
    const Index size = number_at(head, 4, 4, std::endian::little);
    if (!is_placeholder(size)) return pass(8 + round_up(size, 2), std::min(kHeaderSlack, size));
  } else if (container_ == kAu && steps_ == 0) {  // The samples' offset, and their size.
    const Index size = number_at(head, 8, 4);
    if (!is_placeholder(size) && size > 0) return pass(number_at(head, 4, 4) + size, std::min(kHeaderSlack, size));
  } else if (container_ == kCaf) {  // Chunks, after 8 bytes.
    if (steps_ == 0) return pass(8);
    if (const Index size = number_at(head, 4, 8); size < kHugeSize && is_name(head.substr(0, 4)))
      return pass(12 + size);
  } else if (container_ == kAsf && steps_ < 2) {  // The header object, and the data object.
    if (const Index size = number_at(head, 16, 8, std::endian::little); size >= 24 && size < kHugeSize)
      return pass(size);
  } else if (container_ == kFlv) {  // The header, and then sound, picture and script tags. 4 bytes follow each.
    if (steps_ == 0) return pass(number_at(head, 5, 4) + 4, 4);
    if (head[0] == 8 || head[0] == 9 || head[0] == 18) return pass(11 + number_at(head, 1, 3) + 4, 4);
  }
  take_the_rest();
}

}  // namespace gloam
