#include "cli/line_editor.h"

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <thread>

#include "base/error.h"
#include "cli/inputs.h"
#include "text/unicode.h"

namespace gloam::cli {
namespace {

constexpr std::size_t kTerminalLineBytes = 4096;  // Without editing, Linux drops the rest of a longer line.
constexpr std::size_t kLongestShownPaste = 500;
constexpr int kPauseMilliseconds = 30;
constexpr int kHistoryLines = 1000;

// Terminals that are asked to put these around a paste.
constexpr std::string_view kPasteStart = "\033[200~";
constexpr std::string_view kPasteEnd = "\033[201~";

bool waits_to_be_read(int milliseconds) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, milliseconds) > 0;
}

std::string_view without_line_end(std::string_view line) { return line.substr(0, line.find_last_not_of("\r\n") + 1); }

}  // namespace

LineEditor::LineEditor(Terminal& terminal) : terminal_(terminal) {
  if (!terminal.draws()) return;
  std::setlocale(LC_CTYPE, "C.UTF-8");
  editor_ = el_init("gloam", stdin, stderr, stderr);
  history_ = history_winit();
  HistEventW event;
  history_w(history_, &event, H_SETSIZE, kHistoryLines);
  history_w(history_, &event, H_SETUNIQUE, 1);
  el_set(editor_, EL_CLIENTDATA, this);
  el_set(editor_, EL_EDITOR, "emacs");
  el_wset(editor_, EL_HIST, history_w, history_);
  el_set(editor_, EL_PROMPT, +[](EditLine* editor) { return owner_of(editor).prompt_.data(); });
  el_wset(editor_, EL_GETCFN, +[](EditLine* editor, wchar_t* key) { return owner_of(editor).next_key(*key); });
  for (const auto& [key, action] : {std::pair("^I", "ed-insert"),
                                    {"^W", "ed-delete-prev-word"},
                                    {"^R", "em-inc-search-prev"},
                                    {"\\e[3~", "ed-delete-next-char"},
                                    {"\\e[1;5C", "em-next-word"},
                                    {"\\e[1;5D", "ed-prev-word"}}) {
    el_set(editor_, EL_BIND, key, action, nullptr);
  }
}

LineEditor::~LineEditor() {
  if (editor_ == nullptr) return;
  el_end(editor_);
  history_wend(history_);
}

LineEditor& LineEditor::owner_of(EditLine* editor) {
  void* owner = nullptr;
  el_get(editor, EL_CLIENTDATA, &owner);
  return *static_cast<LineEditor*>(owner);
}

std::optional<std::string> LineEditor::read(std::string_view label) {
  prompt_ = escape_controls(label) + "> ";
  // A line that was typed ahead has already been edited by the terminal.
  const bool is_typed_ahead = terminal_.has_input() || waits_to_be_read(0);
  return editor_ == nullptr || (is_typed_ahead && keys_.empty()) ? read_unedited() : read_edited();
}

// Lines that come together at the prompt were pasted, and are one text. Those typed ahead of it are a text each.
std::optional<std::string> LineEditor::read_unedited() {
  const bool is_typed_ahead = terminal_.has_input();
  terminal_.explain(prompt_);
  std::optional<std::string> text;
  bool is_cut = false;
  while (const std::optional<std::string> line = terminal_.read_line()) {
    text = std::move(text).value_or("") + *line;
    is_cut |= line->size() >= kTerminalLineBytes;
    std::this_thread::sleep_for(std::chrono::milliseconds(kPauseMilliseconds));
    if (is_typed_ahead || !terminal_.has_input()) break;
  }
  if (is_cut)
    fail("the terminal cut a line at {} bytes, so nothing was asked; pipe a long text in", kTerminalLineBytes - 1);
  return text ? std::optional<std::string>(without_line_end(*text)) : text;
}

std::optional<std::string> LineEditor::read_edited() {
  el_resize(editor_);
  std::fputs("\033[?2004h", stderr);
  int count = 0;
  const wchar_t* line = el_wgets(editor_, &count);
  std::fputs("\033[?2004l", stderr);
  if (Terminal::signal_received() != 0) keys_.clear();
  terminal_.poll();
  if (line == nullptr || count <= 0) return std::nullopt;

  const std::wstring typed(line, count - (line[count - 1] == '\n' ? 1 : 0));
  HistEventW event;
  if (!typed.empty()) history_w(history_, &event, H_ENTER, typed.c_str());
  std::string shown;
  for (const wchar_t character : typed) shown += utf8_of(character);
  std::string text;
  for (std::string_view rest = shown; !rest.empty();) {
    const auto paste = pastes_.find(std::string(rest.substr(0, rest[0] == '[' ? rest.find(']') + 1 : 0)));
    text += paste != pastes_.end() ? paste->second : rest.substr(0, 1);
    rest.remove_prefix(paste != pastes_.end() ? paste->first.size() : 1);
  }
  return text;
}

std::string LineEditor::read_burst() const {
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  const auto is_unfinished = [&] { return bytes.empty() || bytes.rfind(kPasteStart) + 1 > bytes.rfind(kPasteEnd) + 1; };
  while (Terminal::signal_received() == 0) {
    // One byte alone is a key, which should not wait.
    if (!waits_to_be_read(bytes.size() == 1 ? 1 : kPauseMilliseconds)) {
      if (is_unfinished()) continue;
      return bytes;
    }
    const Index count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
    if (count <= 0) break;
    bytes.append(buffer.data(), count);
  }
  return "";
}

int LineEditor::next_key(wchar_t& key) {
  while (keys_.empty()) {
    const std::string burst = repair_utf8(read_burst());
    if (burst.empty()) return Terminal::signal_received() != 0 ? -1 : 0;
    std::string_view rest = burst;
    for (std::size_t start = 0; (start = rest.find(kPasteStart)) != std::string_view::npos;) {
      const std::size_t end = std::min(rest.find(kPasteEnd, start), rest.size());
      add_keys(rest.substr(0, start));
      add_paste(rest.substr(start + kPasteStart.size(), end - start - kPasteStart.size()));
      rest.remove_prefix(std::min(end + kPasteEnd.size(), rest.size()));
    }
    // A terminal that does not mark a paste shows it only by its speed. A line end after it is the Enter key.
    const std::string_view text = without_line_end(rest);
    const bool has_keys = std::ranges::any_of(text, [](unsigned char byte) {
      return byte == 0x7F || (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r');
    });
    has_keys ? add_keys(text) : add_paste(text);
    if (text.size() < rest.size()) add_keys("\n");
  }
  key = keys_.front();
  keys_.pop_front();
  return 1;
}

void LineEditor::add_keys(std::string_view text) {
  while (!text.empty()) keys_.push_back(take_character(text));
}

void LineEditor::add_paste(std::string_view text) {
  const auto is_control = [](unsigned char byte) { return byte == 0x7F || (byte < ' ' && byte != '\t'); };
  if (text.size() <= kLongestShownPaste && std::ranges::none_of(text, is_control)) return add_keys(text);
  const std::string pasted = text_argument(text);
  const auto lines = std::ranges::count(without_line_end(pasted), '\n') + 1;
  const std::string label = fmt::format("[paste {}: {} line{}]", pastes_.size() + 1, lines, lines == 1 ? "" : "s");
  pastes_[label] = pasted;
  add_keys(label);
}

}  // namespace gloam::cli
