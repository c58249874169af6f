#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/line_editor.h"
#include "text/pattern.h"
#include "text/unicode.h"

namespace gloam::cli {
namespace {

constexpr Index kMaxPromptBytes = 16'000'000;
constexpr int kPipeWaitSeconds = 5;
constexpr std::string_view kHelp = R"(/system TEXT  Set the system message, or without TEXT remove it
/clear        Forget the conversation
/save FILE    Write the conversation to a new file, as JSON
/bye          Leave, as Ctrl-D does
Ctrl-C stops an answer. To send a line that looks like a command, start it with a space.
)";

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

// In the form of OpenAI's messages.
void save(const std::vector<Message>& messages, const std::string& file) {
  if (file.empty()) fail("give /save a file's name");
  const fs::path path = file.starts_with("~/") ? environment("HOME").value_or("~") + file.substr(1) : file;
  if (fs::exists(path)) fail("{} exists; give another name", file);
  ToolJson list = ToolJson::array();
  for (const Message& message : messages) {
    ToolJson& saved = list.emplace_back(ToolJson{{"role", message.role}, {"content", message.content}});
    if (!message.reasoning.value_or("").empty()) saved["reasoning_content"] = message.reasoning.value_or("");
    for (const auto& [name, arguments] : message.tool_calls)
      saved["tool_calls"].push_back({{"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}});
  }
  write_file(path, list.dump(2) + "\n");
}

class Dialogue {
 public:
  Dialogue(Conversation& conversation, Terminal& terminal)
      : conversation_(conversation), terminal_(terminal), editor_(terminal) {}

  void run() {
    terminal_.note("Ctrl-C stops an answer, Ctrl-D leaves, and /help lists the commands");
    for (; !is_over_; terminal_.explain("\n")) {
      try {
        take_turn();
      } catch (const Cancelled&) {
        if (Terminal::signal_received() != SIGINT) throw;
        Terminal::forget_signal();
        terminal_.print("\n");
      } catch (const Error& error) {
        terminal_.error(error.what());
      }
    }
  }

 private:
  // A question, a result for each open call, or a command.
  void take_turn() {
    static const Pattern kCommand(R"(\A/[a-z]+(?: |\z))");
    const std::span<const ToolCall> calls = conversation_.open_calls();
    std::vector<std::string> texts;
    while (texts.size() < std::max<std::size_t>(calls.size(), 1)) {
      const std::optional<std::string> line = editor_.read(calls.empty() ? "" : on_one_line(calls[texts.size()].name));
      if (!line) return void(is_over_ = true);
      expect_utf8(*line, "the prompt");
      if (kCommand.occurs_in(*line)) return obey(*line);
      if (!calls.empty() || !trim(*line).empty()) texts.push_back(*line);
    }
    answer(conversation_, texts, /*reports=*/true, terminal_);
  }

  void obey(std::string_view line) {
    const std::string_view command = line.substr(0, line.find(' '));
    const std::string argument(trim(line.substr(command.size())));
    if (command == "/bye") return void(is_over_ = true);
    if (command == "/help") return terminal_.explain(kHelp);
    if (command == "/system")
      return conversation_.set_system(argument),
             terminal_.note(argument.empty() ? "removed the system message" : "set the system message");
    if (command == "/clear") return conversation_.clear(), terminal_.note("cleared the conversation");
    if (command == "/save") return save(conversation_.messages(), argument), terminal_.note("saved " + argument);
    fail("there is no command {}; /help lists them", command);
  }

  Conversation& conversation_;
  Terminal& terminal_;
  LineEditor editor_;
  bool is_over_ = false;
};

// A program that starts gloam often leaves it a pipe to which nothing is ever written, so the wait is bounded.
std::string piped_text(Terminal& terminal) {
  struct stat status{};
  if (fstat(STDIN_FILENO, &status) != 0 ||
      !(S_ISREG(status.st_mode) || S_ISFIFO(status.st_mode) || terminal.has_input()) || isatty(STDIN_FILENO) != 0)
    return "";
  for (int tenths = 0; tenths < 10 * kPipeWaitSeconds; ++tenths, terminal.poll()) {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, 100) > 0) return std::string(trim(read_text("-", kMaxPromptBytes, terminal)));
  }
  terminal.warn(
      fmt::format("nothing was piped in for {} s, so only the PROMPT is asked. For a slow command, write (COMMAND; "
                  "echo PROMPT) | gloam chat",
                  kPipeWaitSeconds));
  return "";
}

}  // namespace

int chat_command(const LoadOptions& model, const ChatFlags& flags, Terminal& terminal) {
  std::optional<std::string> prompt = flags.prompt;
  const bool is_piped = prompt == "-" || (!prompt && isatty(STDIN_FILENO) == 0);
  if (is_piped) prompt = trim(read_text("-", kMaxPromptBytes, terminal));
  if (prompt && trim(*prompt).empty()) fail<UsageError>("the prompt is empty");

  const OpenModel opened(locate_model(model.source, terminal, Task::kChat));
  Conversation conversation(opened, model, flags.system, flags.options, terminal);
  if (!prompt) return Dialogue(conversation, terminal).run(), 0;
  if (const std::string text = has_read_standard_input() ? "" : piped_text(terminal); !text.empty())
    prompt = text + "\n\n" + *prompt;
  answer(conversation, std::array{*prompt}, opened.facts().has_experts || isatty(STDERR_FILENO) != 0, terminal);
  return 0;
}

}  // namespace gloam::cli
