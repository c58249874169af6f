// English as a person would read it aloud.
#pragma once

#include <string>
#include <string_view>

namespace gloam::english {

// Leaves words, spaces and the marks .,!?':;
std::string spell_out(std::string_view text);

}  // namespace gloam::english
