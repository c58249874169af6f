#include "base/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <thread>

#include "base/error.h"

namespace gloam {

// Its input is a socket, because writing to a pipe that has no reader raises SIGPIPE in a library's host.
ChildProcess::ChildProcess(const std::vector<std::string>& call, std::string_view purpose, std::string_view package) {
  std::array in = {-1, -1};
  std::array out = {-1, -1};
  int error = 0;
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, in.data()) != 0 || pipe2(out.data(), O_CLOEXEC) != 0) {
    error = errno;
  } else {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    std::vector<char*> words(call.size() + 1);
    for (std::size_t index = 0; index < call.size(); ++index) words[index] = const_cast<char*>(call[index].c_str());
    error = posix_spawnp(&process_, call[0].c_str(), &actions, &attributes, words.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
  }
  for (const int unused : {in[0], out[1], error != 0 ? in[1] : -1, error != 0 ? out[0] : -1}) {
    if (unused >= 0) close(unused);
  }
  if (error != 0)
    fail("{} needs the program {} ({}); install it, as with `sudo apt install {}`", purpose, call[0],
         std::generic_category().message(error), package);
  input_ = in[1];
  output_ = out[0];
}

ChildProcess::~ChildProcess() {
  if (process_ != 0) {
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
  }
  close(input_);
  close(output_);
}

bool ChildProcess::write(std::string_view bytes, Watcher& watcher) const {
  while (!bytes.empty()) {
    const ssize_t count = send(input_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
      continue;
    }
    if (errno != EAGAIN && errno != EINTR) return false;
    pollfd room{.fd = input_, .events = POLLOUT};
    poll(&room, 1, /*timeout=*/50);
    watcher.poll();
  }
  return true;
}

void ChildProcess::end_input() const { shutdown(input_, SHUT_WR); }

bool ChildProcess::wait(Watcher& watcher) {
  int status = 0;  // It stays so in a host that has its children reaped for it.
  for (; waitpid(process_, &status, WNOHANG) == 0; watcher.poll())
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  process_ = 0;
  return status == 0;
}

}  // namespace gloam
