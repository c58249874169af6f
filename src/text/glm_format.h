// The chat formats of GLM-4.7 and GLM-5, with reasoning and tools.
#pragma once

#include <span>

#include "text/messages.h"
#include "text/prompt.h"

namespace gloam {

enum class GlmRelease : std::uint8_t { k47, k52, k53 };

Prompt render_glm(GlmRelease release, std::span<const Message> messages, const ChatSettings& settings);

}  // namespace gloam
