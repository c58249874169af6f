// Another program, run without a shell.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/watcher.h"

namespace gloam {

// It has a process group of its own, so it does not see Ctrl-C, which is for gloam to answer.
class ChildProcess {
 public:
  // If the program is missing, the error says that `purpose` needs it, and names Debian's `package`.
  ChildProcess(const std::vector<std::string>& call, std::string_view purpose, std::string_view package);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  // Kills it, unless it has been waited for.
  ~ChildProcess();

  // The pipe that it writes its standard output to.
  int output() const { return output_; }

  // To its standard input. False if it no longer reads.
  bool write(std::string_view bytes, Watcher& watcher) const;
  void end_input() const;

  // Waits for its end. False if it failed.
  bool wait(Watcher& watcher);

 private:
  int input_ = -1;
  int output_ = -1;
  pid_t process_ = 0;
};

}  // namespace gloam
