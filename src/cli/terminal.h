// The program's side of a terminal: results on stdout; messages and a progress bar on stderr; and Ctrl-C.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "base/watcher.h"

namespace gloam::cli {

// Text that cannot drive a terminal: control characters other than tab and LF are spelled as in JSON, and CR is
// dropped.
std::string escape_controls(std::string_view text);

// True for a name such as /dev/tty, and for /dev/stdout while that is a terminal.
bool is_terminal(const std::string& path);

// What it writes to a terminal passes through escape_controls(). What it writes to a pipe or a file is exact, except
// for its messages.
class Terminal : public Watcher {
 public:
  // Make it before any file is opened, since it keeps files off a closed stdin, stdout or stderr.
  // From here on, SIGINT, SIGTERM and SIGHUP make poll() throw Cancelled. A second signal ends the process at once.
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() override;

  void poll() override;
  void progress(std::string_view stage, double done, double total) override;
  void note(std::string_view message) override;
  void warn(std::string_view message) override;
  void error(std::string_view message);

  // Writes whole lines to stderr as they are laid out, such as a usage text.
  void explain(std::string_view lines);
  // Writes running text to stderr, dimmed on a terminal.
  void aside(std::string_view text);
  // True if stderr is a screen that can be drawn on.
  bool draws() const { return draws_; }
  // Shows the end of a text, dimmed, until anything else is written.
  void show_passing(std::string_view text);

  // Writes to stdout at once.
  void print(std::string_view text);
  // A line of a table. The value may quote a file, so it cannot drive the terminal.
  void print_row(std::string_view label, std::string_view value);

  // Up to and with the next newline, or what is left of stdin. Nothing at its end.
  std::optional<std::string> read_line();

  // True if stdin has bytes that could be read at once.
  bool has_input() const;

  // The signal that cancelled the work, or 0.
  static int signal_received();
  // Goes on after a Ctrl-C that has been dealt with.
  static void forget_signal();

 private:
  void say(std::string_view kind, std::string_view message);
  void erase_bar();
  void end_aside();

  bool draws_;
  bool bar_visible_ = false;
  bool line_open_ = false;  // What was last printed to the same screen did not end its line.
  bool aside_open_ = false;
  std::string stage_;
  std::chrono::steady_clock::time_point stage_start_;
  std::chrono::steady_clock::time_point last_drawn_;
  double first_done_ = 0;
  std::string unread_;
};

}  // namespace gloam::cli
