// The little HTTP that a model hub needs.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/types.h"
#include "base/watcher.h"

namespace gloam {

// The server could not be reached, or the connection broke: trying again may help.
class NetworkError : public Error {
 public:
  using Error::Error;
};

struct HttpRequest {
  std::string url;
  std::string bearer_token;  // Never sent on to another host that a redirect names.
  bool head_only = false;
  // A redirect that has all these headers is the answer, and is not followed. In lower case.
  std::vector<std::string> final_headers;
  Index from_byte = 0;
  // Receives the body of a successful response in pieces, each with its offset in the whole resource. A server that
  // ignores `from_byte` starts at 0.
  std::function<void(Index offset, std::string_view bytes)> on_body;
};

struct HttpResponse {
  long status = 0;
  bool ok = false;  // A success, or a redirect that has the request's final headers.
  // Those of the last response, and the X-Linked ones of any redirect before it. Names are in lower case.
  std::map<std::string, std::string> headers;
  Index retry_after_seconds = 0;  // From Retry-After, whether that holds a delay or a date.

  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

HttpResponse fetch(const HttpRequest& request, Watcher& watcher);

// Percent-encodes one segment of a URL's path.
std::string url_escape(std::string_view segment);

}  // namespace gloam
