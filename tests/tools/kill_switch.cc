// Preloaded, this sends a process SIGKILL in the very write that passes its limit on file sizes.
#include <csignal>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" sighandler_t signal(int number, sighandler_t handler) noexcept {
  const sighandler_t die = [](int) { raise(SIGKILL); };
  return ssignal(number, number == SIGXFSZ ? die : handler);
}
