// The web page, whose files lie in the program.
#pragma once

#include "server/http.h"

namespace gloam::server {

// Each file under its path.
std::map<std::string, HttpResponse> page_files();

}  // namespace gloam::server
