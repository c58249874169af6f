#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/system.h"
#include "cli/commands.h"
#include "text/unicode.h"

namespace gloam::cli {
namespace {

constexpr Index kMaxPromptBytes = 16'000'000;

std::string_view without_line_end(std::string_view line) { return line.substr(0, line.find_last_not_of("\r\n") + 1); }

// The text as its editor showed it: no byte-order mark, and lines that end in one way.
std::string read_prompt(Terminal& terminal) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  std::string prompt;
  while (const auto line = terminal.read_line()) {
    prompt.append(without_line_end(*line)).push_back('\n');
    if (std::ssize(prompt) > kMaxPromptBytes) fail("the prompt is longer than {}", format_bytes(kMaxPromptBytes));
  }
  expect_utf8(prompt, "standard input");
  return std::string(
      trim(std::string_view(prompt).substr(prompt.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0)));
}

void answer(Conversation& conversation, const std::string& question, Terminal& terminal) {
  conversation.ask(question, [&](std::string_view text) { terminal.print(text); }, terminal);
  terminal.print("\n");
}

void converse(Conversation& conversation, Terminal& terminal) {
  terminal.note("Ctrl-C stops an answer, and Ctrl-D leaves");
  for (;;) {
    std::fputs("> ", stderr);
    const auto line = terminal.read_line();
    if (!line) break;
    if (trim(*line).empty()) continue;
    try {
      answer(conversation, std::string(without_line_end(*line)), terminal);
    } catch (const Cancelled&) {
      if (Terminal::signal_received() != SIGINT) throw;
      Terminal::forget_signal();
      terminal.print("\n");
    } catch (const Error& error) {
      terminal.error(error.what());
    }
    std::fputs("\n", stderr);
  }
  std::fputs("\n", stderr);
}

}  // namespace

int chat_command(const ModelFlags& model, const ChatFlags& flags, Terminal& terminal) {
  std::optional<std::string> prompt = flags.prompt;
  if (prompt == "-" || (!prompt && isatty(STDIN_FILENO) == 0)) prompt = read_prompt(terminal);
  if (prompt && trim(*prompt).empty()) fail<UsageError>("the prompt is empty");

  const OpenModel opened(locate_model(model.source, terminal));
  Conversation conversation(opened, model.engine, flags.options, terminal);
  if (prompt) {
    answer(conversation, *prompt, terminal);
  } else {
    converse(conversation, terminal);
  }
  return 0;
}

}  // namespace gloam::cli
