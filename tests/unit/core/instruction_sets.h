#pragma once

#include <functional>

namespace gloam {

// Runs `body` with the kernels held to each instruction set that this machine has.
void for_each_instruction_set(const std::function<void()>& body);

}  // namespace gloam
