// Text without its markup, and with one spelling for each character.
#pragma once

#include <string>
#include <string_view>

namespace gloam {

// So that the languages' rules need to know only that spelling. Lines stay lines.
std::string plain_text(std::string_view text);

}  // namespace gloam
