#include "cli/microphone.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace gloam::cli {

Microphone::Microphone() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  // In a group of its own, it does not see Ctrl-C, which is for gloam to answer.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const auto call =
      std::to_array<const char*>({"arecord", "-q", "-t", "raw", "-f", "S16_LE", "-r", "16000", "-c", "1", nullptr});
  const int error =
      posix_spawnp(&recorder_, call[0], &actions, &attributes, const_cast<char* const*>(call.data()), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  pipe_ = ends[0];
  if (error == 0) return;
  close(pipe_);
  fail("--microphone needs the program arecord ({}); install it, as with `sudo apt install alsa-utils`",
       std::generic_category().message(error));
}

Microphone::~Microphone() {
  if (recorder_ != 0) {
    kill(recorder_, SIGKILL);
    waitpid(recorder_, nullptr, 0);
  }
  close(pipe_);
}

void Microphone::expect_no_failure() {
  int status = 0;
  waitpid(std::exchange(recorder_, 0), &status, 0);
  if (status != 0) fail("arecord could not record from the microphone; `arecord -l` lists the sound cards");
}

}  // namespace gloam::cli
