#include "text/chat_format.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/error.h"
#include "text/glm_format.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr std::string_view kSmolLm2System = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";
constexpr std::string_view kQwen2System = "You are a helpful assistant.";
constexpr std::string_view kQwen25System = "You are Qwen, created by Alibaba Cloud. You are a helpful assistant.";

bool starts_with_system(std::span<const Message> messages) { return !messages.empty() && messages[0].role == "system"; }

Prompt render_chatml(std::span<const Message> messages, std::string_view default_system) {
  Prompt prompt;
  const auto turn = [&](std::string_view role, std::string_view content) {
    prompt.control("<|im_start|>").text(role).text("\n").text(content).control("<|im_end|>").text("\n");
  };
  if (!default_system.empty() && !starts_with_system(messages)) turn("system", default_system);
  for (const Message& message : messages) turn(message.role, message.content);
  return prompt.control("<|im_start|>").text("assistant\n");
}

// From 3.1 on there is always a system turn, and it opens with two dates.
Prompt render_llama3(std::span<const Message> messages, std::string_view today) {
  Prompt prompt;
  const auto header = [&](std::string_view role) -> Prompt& {
    return prompt.control("<|start_header_id|>").text(role).control("<|end_header_id|>").text("\n\n");
  };
  prompt.control("<|begin_of_text|>");
  if (!today.empty()) {
    header("system").text(fmt::format("Cutting Knowledge Date: December 2023\nToday Date: {}\n\n", today));
    if (starts_with_system(messages)) {
      prompt.text(trim(messages[0].content));
      messages = messages.subspan(1);
    }
    prompt.control("<|eot_id|>");
  }
  for (const Message& message : messages) header(message.role).text(trim(message.content)).control("<|eot_id|>");
  return header("assistant");
}

std::string date_today() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  return fmt::format("{:%d %b %Y}", *localtime_r(&now, &local));
}

template <GlmRelease Release>
Prompt render_glm_as(std::span<const Message> messages, const ChatSettings& settings) {
  return render_glm(Release, messages, settings);
}

struct KnownFormat {
  ChatFormat format;
  // The template has the format's end of turn and `mark`, and does not have `foreign`.
  std::string_view mark;
  std::string_view foreign = {};
};

// The first that fits is taken.
constexpr auto kFormats = std::to_array<KnownFormat>({
    {{"glm-5.3", "<|user|>", render_glm_as<GlmRelease::k53>, true}, "reasoning_effort in ['low', 'high']"},
    {{"glm-5.2", "<|user|>", render_glm_as<GlmRelease::k52>, true}, "Reasoning Effort: "},
    {{"glm-4.7", "<|user|>", render_glm_as<GlmRelease::k47>, true}, "<tool_call>{function-name}<arg_key>"},
    {{"smollm2", "<|im_end|>",
      [](auto messages, const ChatSettings&) { return render_chatml(messages, kSmolLm2System); }},
     kSmolLm2System},
    {{"qwen2.5", "<|im_end|>",
      [](auto messages, const ChatSettings&) { return render_chatml(messages, kQwen25System); }},
     kQwen25System,
     "<think>"},
    {{"qwen2", "<|im_end|>", [](auto messages, const ChatSettings&) { return render_chatml(messages, kQwen2System); }},
     kQwen2System,
     "<think>"},
    {{"chatml", "<|im_end|>", [](auto messages, const ChatSettings&) { return render_chatml(messages, ""); }},
     "<|im_start|>",
     "system"},
    {{"llama3.2", "<|eot_id|>",
      [](auto messages, const ChatSettings&) { return render_llama3(messages, date_today()); }},
     "strftime_now(\"%d %b %Y\")"},
    {{"llama3.1", "<|eot_id|>",
      [](auto messages, const ChatSettings&) { return render_llama3(messages, "26 Jul 2024"); }},
     "\"26 Jul 2024\""},
    {{"llama3", "<|eot_id|>", [](auto messages, const ChatSettings&) { return render_llama3(messages, ""); }},
     "<|start_header_id|>",
     "system"},
});

}  // namespace

std::string chat_format_names() {
  std::string names;
  for (const KnownFormat& known : kFormats) names += fmt::format("{}{}", names.empty() ? "" : ", ", known.format.name);
  return names;
}

const ChatFormat& chat_format_named(std::string_view name) {
  for (const KnownFormat& known : kFormats) {
    if (known.format.name == name) return known.format;
  }
  fail<UsageError>("there is no chat format {:?}; choose one of: {}", name, chat_format_names());
}

const ChatFormat* chat_format_of(std::string_view jinja) {
  const auto has = [&](std::string_view part) { return !part.empty() && jinja.find(part) != std::string_view::npos; };
  for (const KnownFormat& known : kFormats) {
    if (has(known.format.end_of_turn) && has(known.mark) && !has(known.foreign)) return &known.format;
  }
  return nullptr;
}

}  // namespace gloam
