#include "audio/ffmpeg/media.h"

#include <algorithm>

#include "audio/ffmpeg/resampler.h"
#include "audio/ffmpeg/sound_track.h"
#include "audio/live_source.h"
#include "base/error.h"

namespace gloam {
namespace {

// An input holds one recording, or several end to end, as `cat` and Ogg radio streams make them. They play in turn.
class Media : public AudioSource {
 public:
  Media(const fs::path& path, std::optional<std::string_view> content, const fs::path& file_name, Index rate,
        const SoundChoice& choice, Watcher& watcher)
      : input_(path, content, watcher),
        name_(input_.name()),
        rate_(rate),
        choice_(choice),
        watcher_(watcher),
        resampler_(rate, choice) {
    if (!frame_) throw std::bad_alloc();
    if (input_.read(0, 1).empty()) fail("{} is empty", name_);
    window_ = std::make_unique<Window>(input_, skip_tags(input_, 0));
    track_ = std::make_unique<SoundTrack>(*window_, name_, file_name, choice_, watcher_);
  }

  Index read(std::span<float> out) override {
    Index filled = 0;
    while (filled < std::ssize(out)) {
      if (used_ < std::ssize(ready_)) {
        const Index count = std::min(std::ssize(ready_) - used_, std::ssize(out) - filled);
        std::copy_n(&ready_[used_], count, &out[filled]);
        used_ += count;
        filled += count;
      } else if (!refill()) {
        break;
      }
    }
    served_ += filled;
    return filled;
  }

  std::optional<double> expected_seconds() const override {
    const std::optional<Index> size = input_.size();
    if (!size) return std::nullopt;
    const double served = static_cast<double>(served_) / static_cast<double>(rate_);
    if (!track_) return served;
    const std::optional<double> stated = track_->seconds();
    if (served_ == 0 || (is_first_ && !track_->length_is_guessed() && stated >= served)) return stated;
    // The bit rate of all that has been read is a better guide than that of the first frames.
    const Index position = window_->begin() + avio_tell(window_->context());
    return served * static_cast<double>(*size) / static_cast<double>(std::max<Index>(position, 1));
  }

  int loudest_channel(Index from, Index to) const override { return resampler_.channel_log.loudest(from, to); }

 private:
  // Replaces `ready_` with what comes next, which may be nothing yet. False at the end.
  bool refill() {
    ready_.clear();
    used_ = 0;
    if (gap_ > 0) {
      ready_.resize(std::min(gap_, kSampleRate));
      gap_ -= std::ssize(ready_);
      resampler_.channel_log.add(0, std::ssize(ready_));
    } else if (frame_->nb_samples > 0) {
      take_frame();
    } else if (!track_) {
      return false;
    } else if (const std::optional<double> silence = track_->decode(*frame_)) {
      gap_ = static_cast<Index>(*silence * static_cast<double>(rate_));
      if (gap_ > 0) resampler_.flush(ready_);
    } else {
      close_recording();
      open_next_recording();
      if (!track_) finish();
    }
    return true;
  }

  void take_frame() {
    try {
      resampler_.add(*frame_, ready_);
    } catch (const Error& error) {
      fail("{}: {}", name_, error.what());
    }
    decoded_any_ = true;
    av_frame_unref(frame_.get());
  }

  void close_recording() {
    if (track_->damage() != 0) damage_ = track_->damage();
    // A size in bytes is exact, so a stated time counts only where there is none.
    if (window_->layout().container() == Container::kOther && track_->ended_early()) cut_short_ = true;
    track_.reset();
    is_first_ = false;
  }

  void open_next_recording() {
    while (!track_) {
      Layout& layout = window_->layout();
      const std::optional<Index> end = layout.finish();
      cut_short_ = cut_short_ || layout.is_cut_short();
      outgrew_ = outgrew_ || layout.outgrew_its_header();
      if (!end) return;
      const Index begin = skip_tags(input_, *end);
      if (is_spent(input_, begin)) return;
      window_ = std::make_unique<Window>(input_, begin);
      try {
        track_ = std::make_unique<SoundTrack>(*window_, name_, "", choice_, watcher_);
      } catch (const Error&) {
        window_->rethrow_failure();
        if (!unreadable_from_) unreadable_from_ = begin;
      }
    }
  }

  void finish() {
    resampler_.flush(ready_);
    if (damage_ != 0 && !decoded_any_)
      fail("{} is damaged: none of its sound can be decoded ({})", name_, describe_status(damage_));
    if (cut_short_) {
      watcher_.warn(fmt::format("{} is cut short: it stops before the end that its format calls for", name_));
    } else if (damage_ != 0) {
      watcher_.warn(fmt::format("{} is damaged or cut short, and part of its sound was skipped ({})", name_,
                                describe_status(damage_)));
    }
    if (outgrew_) watcher_.warn(fmt::format("{} is longer than its header states; the rest was read as sound", name_));
    if (unreadable_from_) {
      watcher_.warn(fmt::format("{} goes on at byte {} with something that cannot be read as sound; it was skipped",
                                name_, *unreadable_from_));
    }
  }

  ByteInput input_;
  std::string name_;
  Index rate_;
  SoundChoice choice_;
  Watcher& watcher_;
  std::unique_ptr<Window> window_;
  std::unique_ptr<SoundTrack> track_;                      // Null at the end.
  Owned<AVFrame, av_frame_free> frame_{av_frame_alloc()};  // Holds samples while a gap before them is served.
  Resampler resampler_;

  std::vector<float> ready_;
  Index used_ = 0;
  Index gap_ = 0;
  Index served_ = 0;
  bool is_first_ = true;
  bool decoded_any_ = false;

  int damage_ = 0;  // FFmpeg's latest complaint.
  bool cut_short_ = false;
  bool outgrew_ = false;
  std::optional<Index> unreadable_from_;
};

}  // namespace

std::unique_ptr<AudioSource> open_media(const fs::path& path, Watcher& watcher, const SoundChoice& choice) {
  const auto open = [=](Watcher& reader) {
    return std::make_unique<Media>(path, std::nullopt, path, kSampleRate, choice, reader);
  };
  if (choice.live && (path == "-" || fs::exists(path))) return read_in_background(open, watcher);
  return open(watcher);
}

std::unique_ptr<AudioSource> open_media_bytes(std::string_view content, const std::string& name, Watcher& watcher,
                                              Index rate, const std::string& file_name, const SoundChoice& choice) {
  return std::make_unique<Media>(name, content, file_name.empty() ? name : file_name, rate, choice, watcher);
}

}  // namespace gloam
