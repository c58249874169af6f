// Short names for well-known models.
#pragma once

#include <string>

namespace gloam {

// The Hugging Face id that a short name stands for, with any tag in place of the usual one. Other names stay as they
// are.
std::string full_model_name(const std::string& name);

std::string short_model_names();

}  // namespace gloam
