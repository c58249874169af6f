// The cpu back end.
//
// On one machine, a sequence's result is the same to the bit whatever the thread count, the memory limit, the other
// sequences in its batch, and the way its rows were split into runs.
#pragma once

#include "backends/backend.h"

namespace gloam::cpu {

// The pool must outlive it.
std::unique_ptr<Backend> make_backend(ThreadPool& pool);

}  // namespace gloam::cpu
