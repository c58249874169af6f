// Who may use the server.
#pragma once

#include "server/http.h"

namespace gloam::server {

struct AccessPolicy {
  std::string host = "127.0.0.1";  // That it listens on.
  std::string api_key;
  std::vector<std::string> hosts;    // Further names that it may be reached by.
  std::vector<std::string> origins;  // Web origins besides its own that may call it.

  bool is_local() const;

  // A web page can make a browser call any address, and can point a name of its own at it. So this throws unless the
  // request's Host and Origin are ours or were allowed.
  void check_host_and_origin(const HttpRequest& request) const;
  bool allows_origin(const std::string& origin) const;

  void check_api_key(const HttpRequest& request) const;
};

}  // namespace gloam::server
