#pragma once

#include "base/error.h"

namespace gloam {

// The same work may succeed once something has been freed.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace gloam
