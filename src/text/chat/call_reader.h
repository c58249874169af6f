// From the text of one tool call to its name and arguments.
#pragma once

#include "text/chat/reply_syntax.h"
#include "text/tools.h"

namespace gloam {

// `text` is what lies between the call's opening and its closing. White space around the syntax's marks is free.
std::optional<ToolCall> read_call(std::string_view text, const CallSyntax& syntax, const ToolJson& tools);

// Without ASCII white space at its ends. It leaves the bytes of tags alone.
std::string_view without_space(std::string_view text);

}  // namespace gloam
