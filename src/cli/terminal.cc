#include "cli/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/system.h"
#include "text/unicode.h"

namespace gloam::cli {
namespace {

constexpr Index kBarCells = 24;
constexpr std::chrono::milliseconds kRedrawTime{100};
constexpr std::size_t kMaxLineBytes = 64'000'000;

std::atomic<int> received_signal = 0;

void on_signal(int number) {
  if (received_signal.exchange(number) != 0 && number == SIGINT) _exit(128 + number);
}

void write_to_stderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

Index screen_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string minutes_and_seconds(double seconds) {
  const auto whole = static_cast<Index>(seconds);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

// The next file to be opened would take a closed one's number, and with it the messages or the results. Each is opened
// the wrong way round, so that using it still fails.
void occupy_closed_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

}  // namespace

std::string escape_controls(std::string_view text) {
  const std::string whole = repair_utf8(text);  // A stray byte such as 0x9B is a control too, to some terminals.
  std::string shown;
  for (std::string_view rest = whole; !rest.empty();) {
    const std::int32_t character = take_character(rest);
    if (character == '\r') continue;
    const bool is_control = character < ' ' || (character >= 0x7F && character <= 0x9F);
    shown +=
        is_control && character != '\t' && character != '\n' ? fmt::format("\\u{:04x}", character) : utf8_of(character);
  }
  return shown;
}

bool is_terminal(const std::string& path) {
  std::error_code absent;
  return fs::is_character_file(path, absent) && isatty(File(path, O_WRONLY | O_NOCTTY | O_NONBLOCK).descriptor()) != 0;
}

Terminal::Terminal() : draws_(isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb") {
  occupy_closed_descriptors();
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // As nohup asks.
    action.sa_handler = on_signal;
    sigaction(number, &action, nullptr);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // So that a limit on file sizes is a failed write, which cleans up after itself.
}

Terminal::~Terminal() { erase_bar(); }

int Terminal::signal_received() { return received_signal; }
void Terminal::forget_signal() { received_signal = 0; }

void Terminal::poll() {
  if (received_signal != 0) throw Cancelled();
}

void Terminal::progress(std::string_view stage, double done, double total) {
  if (!draws_ || line_open_ || aside_open_) return;
  const auto now = std::chrono::steady_clock::now();
  if (total > 0 && done >= total) {
    stage_.clear();
    return erase_bar();
  }
  if (stage != stage_) {
    stage_ = stage;
    stage_start_ = now;
    first_done_ = done;
  } else if (bar_visible_ && now - last_drawn_ < kRedrawTime) {
    return;
  }
  last_drawn_ = now;

  std::string figures = fmt::format(" {} so far", minutes_and_seconds(done));
  if (total > 0) {
    const auto filled = static_cast<Index>(done / total * kBarCells);
    figures = fmt::format(" {:━<{}}{:·<{}} {:3.0f}%", "", filled, "", kBarCells - filled, 100 * done / total);
    if (const double elapsed = std::chrono::duration<double>(now - stage_start_).count();
        elapsed > 1 && done > first_done_) {
      figures += fmt::format(", {} left", minutes_and_seconds(elapsed * (total - done) / (done - first_done_)));
    }
  }
  // A line that wraps could not be erased.
  const std::string whole_label = on_one_line(stage);
  std::string_view label = whole_label;
  const Index room = screen_columns() - 1 - display_width(figures);
  while (!label.empty() && display_width(label) > room) take_character(label);
  write_to_stderr(fmt::format("\r{}{}\033[K", label, room < 0 ? "" : figures));
  bar_visible_ = true;
}

void Terminal::show_passing(std::string_view text) {
  const std::string line = on_one_line(text);
  std::string_view shown = line;
  while (!shown.empty() && display_width(shown) >= screen_columns()) take_character(shown);
  write_to_stderr(fmt::format("\r\033[2m{}\033[0m\033[K", shown));
  bar_visible_ = true;
}

void Terminal::note(std::string_view message) { say("", message); }
void Terminal::warn(std::string_view message) { say("warning: ", message); }
void Terminal::error(std::string_view message) { say("error: ", message); }

// Messages quote names from files, which must not be able to drive the terminal.
void Terminal::say(std::string_view kind, std::string_view message) {
  erase_bar();
  end_aside();
  constexpr std::size_t kKeptEnd = 1000;  // A message may quote a file, and ends in its cause and remedy.
  std::string shown(message);
  if (shown.size() > 3 * kKeptEnd) shown.replace(kKeptEnd, shown.size() - 2 * kKeptEnd, " ... ");
  std::ranges::replace_if(shown, [](char c) { return c >= '\t' && c <= '\r'; }, ' ');
  shown = escape_controls(shown);
  write_to_stderr(fmt::format("{}gloam: {}{}\n", std::exchange(line_open_, false) ? "\n" : "", kind, shown));
}

void Terminal::explain(std::string_view lines) {
  erase_bar();
  write_to_stderr(escape_controls(lines));
}

void Terminal::aside(std::string_view text) {
  erase_bar();
  const std::string shown = isatty(STDERR_FILENO) != 0 ? escape_controls(text) : std::string(text);
  write_to_stderr(draws_ ? fmt::format("\033[2m{}\033[0m", shown) : shown);
  aside_open_ = true;
}

void Terminal::end_aside() {
  if (std::exchange(aside_open_, false)) write_to_stderr("\n\n");
}

void Terminal::print(std::string_view text) {
  if (text.empty()) return;
  end_aside();
  std::string escaped;
  if (isatty(STDOUT_FILENO) != 0) {
    erase_bar();
    line_open_ = !text.ends_with('\n');
    text = escaped = escape_controls(text);
  }
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    const int reason = errno;
    poll();
    throw std::system_error(reason, std::generic_category(), "cannot write to standard output");
  }
}

void Terminal::print_row(std::string_view label, std::string_view value) {
  print(fmt::format("{:<16}{}\n", label, on_one_line(value)));
}

std::optional<std::string> Terminal::read_line() {
  std::array<char, 1 << 16> buffer;
  for (std::size_t searched = 0; unread_.find('\n', searched) == std::string::npos;) {
    searched = unread_.size();
    if (searched > kMaxLineBytes) fail("a line of standard input is longer than {}", format_bytes(kMaxLineBytes));
    poll();
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    if (::poll(&input, 1, 100) <= 0) continue;
    const Index count = read(STDIN_FILENO, buffer.data(), buffer.size());
    if (count <= 0) return unread_.empty() ? std::nullopt : std::optional(std::exchange(unread_, ""));
    unread_.append(buffer.data(), count);
  }
  std::string line = unread_.substr(0, unread_.find('\n') + 1);
  unread_.erase(0, line.size());
  line_open_ = false;
  return line;
}

bool Terminal::has_input() const {
  int waiting = 0;
  return !unread_.empty() || (ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0);
}

void Terminal::erase_bar() {
  if (std::exchange(bar_visible_, false)) write_to_stderr("\r\033[K");
}

}  // namespace gloam::cli
