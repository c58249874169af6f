// A setting that holds one token's id, or a list of them.
#pragma once

#include <algorithm>

#include "base/error.h"
#include "base/json.h"

namespace gloam {

// Appends those that `tokens` lacks.
inline void add_token_ids(const Json& ids, Tokens& tokens) {
  constexpr std::size_t kMostIds = 256;
  for (const Json& id : ids.one_or_many()) {
    if (std::ranges::count(tokens, id.token()) == 0) tokens.push_back(id.token());
    if (tokens.size() > kMostIds) ids.reject(fmt::format("lists more than {} ids", kMostIds));
  }
}

}  // namespace gloam
