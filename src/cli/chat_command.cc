#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "text/unicode.h"

namespace gloam::cli {
namespace {

constexpr Index kMaxPromptBytes = 16'000'000;
constexpr std::size_t kTerminalLineBytes = 4096;  // Linux drops the rest of a longer line.
constexpr std::chrono::milliseconds kPasteTime{30};

std::string_view without_line_end(std::string_view line) { return line.substr(0, line.find_last_not_of("\r\n") + 1); }

std::string describe(const TurnReport& report) {
  const auto rate = [](Index tokens, double seconds) { return static_cast<double>(tokens) / std::max(seconds, 1e-9); };
  const Index read = report.prompt_tokens - report.reused_tokens;
  std::string text = fmt::format("read {} tokens at {:.1f}/s, and reused {}; wrote {}", read,
                                 rate(read, report.prompt_seconds), report.reused_tokens, report.answer_tokens);
  // The first comes with the prompt.
  if (report.answer_tokens > 1)
    text += fmt::format(" at {:.2f}/s", rate(report.answer_tokens - 1, report.answer_seconds));
  if (report.drafted > 0) text += fmt::format("; {} of {} drafts were right", report.accepted, report.drafted);
  const auto [uses, hits, bytes_read] = report.answer_traffic;
  if (uses > 0)
    text += fmt::format("; expert cache hits {}%, {} from disk", 100 * hits / uses, format_bytes(bytes_read));
  return text;
}

// Reasoning goes to stderr, so that stdout holds the answer alone. Each tool call is a line of JSON.
void answer(Conversation& conversation, std::span<const std::string> texts, bool reports, Terminal& terminal) {
  bool line_open = true;
  bool said_any = false;
  const auto on_content = [&](std::string_view text) {
    terminal.print(text);
    line_open = said_any = true;
  };
  const auto on_tool_call = [&](const ToolCall& call) {
    terminal.print(fmt::format("{}{{\"name\": {}, \"arguments\": {}}}\n", said_any && line_open ? "\n" : "",
                               json_string(call.name), call.arguments));
    line_open = false;
  };
  const TurnReport report = conversation.ask(
      texts, {[&](std::string_view text) { terminal.aside(text); }, on_content, on_tool_call}, terminal);
  if (line_open) terminal.print("\n");
  if (reports) terminal.note(describe(report));
}

// Lines that come together at the prompt were pasted, and are one text. Those typed ahead of it are a text each.
std::optional<std::string> read_typed(std::string_view label, Terminal& terminal) {
  const bool typed_ahead = terminal.has_input();
  terminal.explain(fmt::format("{}> ", label));
  std::optional<std::string> text;
  bool is_cut = false;
  while (const std::optional<std::string> line = terminal.read_line()) {
    text = std::move(text).value_or("") + *line;
    is_cut |= line->size() >= kTerminalLineBytes;
    std::this_thread::sleep_for(kPasteTime);
    if (typed_ahead || !terminal.has_input()) break;
  }
  if (is_cut)
    fail("the terminal cut a line at {} bytes, so nothing was asked; pipe a long text in", kTerminalLineBytes - 1);
  return text;
}

// A question, or a result for each open call. Nothing at the end of the input.
std::vector<std::string> read_turn(std::span<const ToolCall> calls, Terminal& terminal) {
  std::vector<std::string> texts;
  while (texts.size() < std::max<std::size_t>(calls.size(), 1)) {
    const auto line = read_typed(calls.empty() ? "" : on_one_line(calls[texts.size()].name), terminal);
    if (!line) return {};
    if (!calls.empty() || !trim(*line).empty()) texts.emplace_back(without_line_end(*line));
  }
  return texts;
}

void converse(Conversation& conversation, Terminal& terminal) {
  terminal.note("Ctrl-C stops an answer, and Ctrl-D leaves");
  for (bool more = true; more; terminal.explain("\n")) {
    try {
      const std::vector<std::string> texts = read_turn(conversation.open_calls(), terminal);
      more = !texts.empty();
      if (more) answer(conversation, texts, /*reports=*/true, terminal);
    } catch (const Cancelled&) {
      if (Terminal::signal_received() != SIGINT) throw;
      Terminal::forget_signal();
      terminal.print("\n");
    } catch (const Error& error) {
      terminal.error(error.what());
    }
  }
}

}  // namespace

int chat_command(const LoadOptions& model, const ChatFlags& flags, Terminal& terminal) {
  std::optional<std::string> prompt = flags.prompt;
  if (prompt == "-" || (!prompt && isatty(STDIN_FILENO) == 0)) prompt = trim(read_text("-", kMaxPromptBytes, terminal));
  if (prompt && trim(*prompt).empty()) fail<UsageError>("the prompt is empty");

  const OpenModel opened(locate_model(model.source, terminal, Task::kChat));
  Conversation conversation(opened, model, flags.system, flags.options, terminal);
  if (prompt) {
    if (isatty(STDIN_FILENO) == 0 && terminal.has_input())
      terminal.warn("the piped text is not read when a PROMPT is given; pipe both, as in (cat FILE; echo PROMPT)");
    answer(conversation, std::array{*prompt}, opened.facts().has_experts || isatty(STDERR_FILENO) != 0, terminal);
  } else {
    converse(conversation, terminal);
  }
  return 0;
}

}  // namespace gloam::cli
