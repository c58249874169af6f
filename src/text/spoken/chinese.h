// Chinese as a person would read it aloud.
#pragma once

#include <string>
#include <string_view>

namespace gloam::chinese {

// Leaves words, spaces and the marks ，。?
std::string spell_out(std::string_view text);

}  // namespace gloam::chinese
