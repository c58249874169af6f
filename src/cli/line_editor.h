// Reads what a user types at a prompt, with editing and history.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "cli/terminal.h"

struct editline;
struct historyW;

namespace gloam::cli {

// A paste of several lines, or a long one, stands in the line as a short label, and is put back when the line is
// entered.
class LineEditor {
 public:
  explicit LineEditor(Terminal& terminal);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // Without its line end. Nothing at the end of the input.
  std::optional<std::string> read(std::string_view label);

 private:
  static LineEditor& owner_of(editline* editor);

  std::optional<std::string> read_unedited();
  std::optional<std::string> read_edited();
  // As libedit asks for it: 1 for a key, 0 at the end and -1 at a signal.
  int next_key(wchar_t& key);
  // All that arrives without a pause. Empty at the end of the input or at a signal.
  std::string read_burst() const;
  void add_keys(std::string_view text);
  void add_paste(std::string_view text);

  Terminal& terminal_;
  editline* editor_ = nullptr;  // Null where there is no screen to edit on.
  historyW* history_ = nullptr;
  std::string prompt_;
  std::deque<wchar_t> keys_;
  std::map<std::string, std::string> pastes_;  // By their labels.
};

}  // namespace gloam::cli
