// The models that a repository of GGUF files offers, and which of them a tag such as Q4_K_M means.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/types.h"

namespace gloam {

struct GgufChoice {
  std::string tag;              // The end of its name that gives its type, or else all of its name.
  std::set<std::string> parts;  // The first is the one to open.
  Index bytes = 0;
  Index first_bytes = 0;

  bool is_unquantized() const;
};

// From the names and sizes of files, smallest first. A model that lacks a part is left out.
std::vector<GgufChoice> gguf_choices(const std::map<std::string, Index>& files);

// Case does not matter. Unless `exactly`, Q2_K_XL also means UD-Q2_K_XL.
std::optional<GgufChoice> find_choice(const std::vector<GgufChoice>& choices, std::string_view tag, bool exactly);

// A line for each, with its size and whether it fits.
std::string describe_choices(const std::vector<GgufChoice>& choices, const std::string& id, Index memory, Index disk);

}  // namespace gloam
