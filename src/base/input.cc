#include "base/input.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/system.h"

namespace gloam {
namespace {

constexpr int kPollMilliseconds = 100;

}  // namespace

std::string read_input(const fs::path& path, Index max_bytes, Watcher& watcher) {
  // Without O_NONBLOCK, opening a FIFO would wait for its writer where nothing can cancel it.
  const File file(path, O_RDONLY | O_NONBLOCK);
  return read_input(file.descriptor(), path.string(), max_bytes, watcher);
}

std::string read_input(int descriptor, std::string_view name, Index max_bytes, Watcher& watcher) {
  std::string bytes;
  std::array<char, 1 << 16> buffer;
  for (;;) {
    watcher.poll();
    // A FIFO that has had no writer yet reads as empty, but poll(2) waits for one.
    pollfd input{.fd = descriptor, .events = POLLIN};
    if (poll(&input, 1, kPollMilliseconds) <= 0) continue;
    const Index count = read(descriptor, buffer.data(), buffer.size());
    if (count == 0) return bytes;
    if (count < 0) {
      if (const int reason = errno; reason != EINTR && reason != EAGAIN)
        fail("cannot read {}: {}", name, std::generic_category().message(reason));
      continue;
    }
    if (std::ssize(bytes) + count > max_bytes)
      fail("{} is longer than {}, the limit for such a file", name, format_bytes(max_bytes));
    bytes.append(buffer.data(), count);
  }
}

}  // namespace gloam
