// Noticing text in a language other than English and Chinese.
#pragma once

#include <optional>
#include <string_view>

namespace gloam {

// The first long sentence in another language, or else the whole text if that is in one. Names and borrowed words do
// not count. The text is plain_text()'s.
std::optional<std::string_view> find_foreign_text(std::string_view text);

}  // namespace gloam
