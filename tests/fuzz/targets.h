// Each target gives some bytes to one parser, and uses what it returns. Only a gloam::Error may come of that.
#pragma once

#include <map>
#include <string_view>

#include "base/file.h"

namespace gloam::fuzz {

// `folder` is the target's own to write in. For "package", it holds an exported package.
using Target = void (*)(std::string_view input, const fs::path& folder);

const std::map<std::string_view, Target>& targets();

}  // namespace gloam::fuzz
