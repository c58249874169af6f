// gloam's own templates, for --chat-format and for a model that comes without one.
#pragma once

#include <string>

namespace gloam {

struct NamedTemplate {
  std::string_view name;
  std::string_view end_of_turn;  // A tokenizer without this token does not suit it.
  std::string source;
};

std::string chat_format_names();

// Throws, listing the known names, for any other.
NamedTemplate template_named(std::string_view name);

}  // namespace gloam
