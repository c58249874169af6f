#include "audio/live_source.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "audio/channel_log.h"
#include "base/error.h"

namespace gloam {
namespace {

constexpr Index kMostBacklog = 120 * kSampleRate;
constexpr std::chrono::milliseconds kPatience{50};

class LiveSource : public AudioSource, private Watcher {
 public:
  LiveSource(std::function<std::unique_ptr<AudioSource>(Watcher&)> open, Watcher& outer)
      : outer_(outer), thread_([this, open = std::move(open)] { fill(open); }) {}
  LiveSource(const LiveSource&) = delete;
  LiveSource& operator=(const LiveSource&) = delete;
  ~LiveSource() override {
    stopped_ = true;
    thread_.join();
  }

  Index read(std::span<float> out) override {
    std::unique_lock guard(mutex_);
    while (!changed_.wait_for(guard, kPatience, [&] { return ended_ || samples_.size() >= out.size(); })) {
      guard.unlock();
      outer_.poll();
      guard.lock();
    }
    if (failure_ && samples_.empty()) std::rethrow_exception(failure_);
    const Index count = std::min(std::ssize(out), std::ssize(samples_));
    std::copy_n(samples_.begin(), count, out.begin());
    samples_.erase(samples_.begin(), samples_.begin() + count);
    const std::vector<std::string> warnings = std::exchange(warnings_, {});
    guard.unlock();
    changed_.notify_all();
    for (const std::string& warning : warnings) outer_.warn(warning);
    return count;
  }

  int loudest_channel(Index from, Index to) const override {
    const std::scoped_lock guard(mutex_);
    return channels_.loudest(from, to);
  }

  Index backlog() const override {
    const std::scoped_lock guard(mutex_);
    return std::ssize(samples_);
  }

  void stop() override { stopped_ = true; }

 private:
  void poll() override {
    if (stopped_) throw Cancelled();
  }

  void note(std::string_view message) override { warn(message); }
  void warn(std::string_view message) override {
    const std::scoped_lock guard(mutex_);
    warnings_.emplace_back(message);
  }

  void fill(const std::function<std::unique_ptr<AudioSource>(Watcher&)>& open) {
    std::exception_ptr failure;
    try {
      const std::unique_ptr<AudioSource> source = open(*this);
      std::vector<float> block(ChannelLog::kBlock);
      for (Index position = 0, count = source->read(block); count > 0; position += count, count = source->read(block)) {
        std::unique_lock guard(mutex_);
        while (!changed_.wait_for(guard, kPatience, [&] { return std::ssize(samples_) < kMostBacklog; })) poll();
        samples_.insert(samples_.end(), block.begin(), block.begin() + count);
        channels_.add(source->loudest_channel(position, position + count), count);
        changed_.notify_all();
      }
    } catch (...) {
      if (!stopped_) failure = std::current_exception();
    }
    const std::scoped_lock guard(mutex_);
    failure_ = failure;
    ended_ = true;
    changed_.notify_all();
  }

  Watcher& outer_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<float> samples_;
  ChannelLog channels_;
  std::vector<std::string> warnings_;
  std::exception_ptr failure_;
  bool ended_ = false;
  std::atomic<bool> stopped_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<AudioSource> read_in_background(std::function<std::unique_ptr<AudioSource>(Watcher&)> open,
                                                Watcher& watcher) {
  return std::make_unique<LiveSource>(std::move(open), watcher);
}

}  // namespace gloam
