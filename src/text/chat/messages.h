// A conversation, before any model's format is put on it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gloam {

struct ToolCall {
  std::string name;
  std::string arguments;  // A JSON object, though a client may send back anything.

  bool operator==(const ToolCall&) const = default;
};

struct Message {
  std::string role;  // "system", "user", "assistant" or "tool".
  std::string content;
  std::optional<std::string> reasoning;
  std::vector<ToolCall> tool_calls;
};

// A format that lacks a level takes its nearest.
enum class Effort : std::uint8_t { kNone, kLow, kHigh, kMax };

struct ChatSettings {
  std::string tools;  // A JSON list, as OpenAI's API takes it; or empty.
  std::optional<Effort> effort;
  std::optional<bool> keeps_reasoning;  // Of the turns before the last question.
  std::string template_variables;       // A JSON object of any more; or empty.
};

}  // namespace gloam
