// Rewrites a conversation for a template that could not take it as it is.
#pragma once

#include "text/chat/reply_syntax.h"
#include "text/tools.h"

namespace gloam {

// Arguments that are not a JSON object are kept as text inside one, so that one bad call does not end a conversation.
std::vector<Message> with_sound_arguments(std::span<const Message> messages);

// The general form: the tools are listed in the system message, and calls and results are plain text.
std::vector<Message> with_tools_as_text(std::vector<Message> messages, const ToolJson& tools);

// With a system message only at the start, and no role twice in a row.
std::vector<Message> in_strict_turns(const std::vector<Message>& messages);

}  // namespace gloam
