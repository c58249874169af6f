// One large file on the hub, whose content is known beforehand.
#pragma once

#include <string>

#include "base/types.h"

namespace gloam {

struct PinnedFile {
  std::string id;
  std::string commit;
  std::string name;
  Index size = 0;
  std::string sha256;
};

}  // namespace gloam
