#include "cli/sound_card.h"

#include "base/error.h"

namespace gloam::cli {
namespace {

ChildProcess start(const char* program, Index rate, std::string_view purpose) {
  return {{program, "-q", "-t", "raw", "-f", "S16_LE", "-r", std::to_string(rate), "-c", "1"}, purpose, "alsa-utils"};
}

[[noreturn]] void fail_to_play() {
  fail("aplay could not play through the speakers; `aplay -l` lists the sound cards");
}

}  // namespace

Microphone::Microphone(Index rate, std::string_view purpose) : recorder_(start("arecord", rate, purpose)) {}

void Microphone::expect_no_failure(Watcher& watcher) {
  if (!recorder_.wait(watcher))
    fail("arecord could not record from the microphone; `arecord -l` lists the sound cards");
}

Speakers::Speakers(Index rate, std::string_view purpose) : player_(start("aplay", rate, purpose)) {}

void Speakers::play(std::string_view pcm, Watcher& watcher) const {
  if (!player_.write(pcm, watcher)) fail_to_play();
}

void Speakers::finish(Watcher& watcher) {
  player_.end_input();
  if (!player_.wait(watcher)) fail_to_play();
}

}  // namespace gloam::cli
