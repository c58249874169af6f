// A request's JSON body, read into a bounded amount of memory.
#pragma once

#include <set>

#include "base/types.h"
#include "text/tools.h"

namespace gloam::server {

// A value such as {} is two bytes of text but about a hundred in memory, so a body's size is no useful bound. The
// top-level members named in `skipped` are checked for syntax and never built. Throws a 400 unless the text is an
// object whose other members hold at most 200,000 values, not counting up to `most_token_ids` whole numbers.
ToolJson parse_request_json(std::string_view body, const std::set<std::string_view>& skipped, Index most_token_ids);

}  // namespace gloam::server
