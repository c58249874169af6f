// Chat templates as small native renderers, chosen by looking at a checkpoint's own template.
#pragma once

#include <span>

#include "text/messages.h"
#include "text/prompt.h"

namespace gloam {

struct ChatFormat {
  std::string_view name;
  std::string_view end_of_turn;  // Ends an answer, even if the checkpoint's EOS list forgets it.
  // The conversation, up to the point where the assistant speaks.
  Prompt (*render)(std::span<const Message> messages, const ChatSettings& settings);
  bool reasons_and_calls = false;  // Without this, it takes no settings.
};

std::string chat_format_names();

// Throws, listing the known names, for any other.
const ChatFormat& chat_format_named(std::string_view name);

// The format that a Jinja template renders. Null if it is none that gloam knows.
const ChatFormat* chat_format_of(std::string_view jinja);

}  // namespace gloam
