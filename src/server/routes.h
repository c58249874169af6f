// Which of the models answers what.
#pragma once

#include "server/services.h"

namespace gloam::server {

struct Endpoint {
  std::string method;
  std::string path;  // One that ends in {id} takes anything there.
  std::function<HttpResponse(HttpRequest& http, const std::string& id)> answer;
  bool needs_key = true;
  bool is_quiet = false;  // It is logged only when it fails, as a GET is.
};

class Router {
 public:
  explicit Router(Services& services);

  // Throws 404 or 405 if there is none. Sets `id`.
  const Endpoint& find(const HttpRequest& http, std::string& id) const;

 private:
  void add_model_endpoints();
  void add_server_endpoints();
  ToolJson models() const;
  std::string metrics();
  HttpResponse open_realtime(const HttpRequest& http);

  Services& services_;
  ServerState& server_;
  std::time_t started_ = std::time(nullptr);
  std::atomic<Index> sockets_ = 0;
  std::vector<Endpoint> endpoints_;
};

}  // namespace gloam::server
