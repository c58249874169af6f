// The languages that Whisper has tokens for.
#pragma once

#include <span>
#include <string_view>

namespace gloam {

struct Language {
  std::string_view code;
  std::string_view name;
};

std::span<const Language> all_languages();

// By code, locale or English name, in any case: "de", "deu", "pt-BR", "German". Throws for any other.
const Language& language_named(std::string_view text);

// All that a file may call it, parted by spaces: "de deu ger".
std::string tags_of(const Language& language);

}  // namespace gloam
