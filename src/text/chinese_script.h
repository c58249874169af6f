// Chinese in simplified or in traditional characters.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gloam {

enum class ChineseScript : std::uint8_t { kAsWritten, kSimplified, kTraditional };

std::string in_script(std::string_view text, ChineseScript script);

}  // namespace gloam
