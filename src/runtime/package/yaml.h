// YAML documents, as the JSON that they stand for.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "base/json.h"

namespace gloam {

using Document = nlohmann::ordered_json;

// A scalar without quotes is a number, a boolean or null if it is spelled like one.
Json read_yaml(const fs::path& path);

std::string to_yaml(const Document& document);

}  // namespace gloam
