// Cuts a template into tokens, with trim_blocks and lstrip_blocks set as transformers sets them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gloam::jinja {

struct Token {
  enum class Kind : std::uint8_t { kData, kPrintStart, kBlockStart, kTagEnd, kName, kString, kNumber, kSymbol, kEnd };

  Kind kind;
  std::string text;  // A string's escapes have been resolved.
  int line;
};

// The last one is kEnd.
std::vector<Token> tokenize(std::string_view source);

}  // namespace gloam::jinja
