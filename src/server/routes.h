// The models that are served, and which of them answers what.
#pragma once

#include "server/chat/chat_service.h"
#include "server/speech_service.h"

namespace gloam::server {

struct Endpoint {
  std::string method;
  std::string path;  // One that ends in {id} takes anything there.
  std::function<HttpResponse(HttpRequest& http, const std::string& id)> answer;
  bool needs_key = true;
};

class Router {
 public:
  // Loads the models.
  Router(ServerState& server, Watcher& watcher);

  // Throws 404 or 405 if there is none. Sets `id`.
  const Endpoint& find(const HttpRequest& http, std::string& id) const;

 private:
  void add_model_endpoints();
  void add_server_endpoints();
  ToolJson models() const;
  std::string metrics();

  ServerState& server_;
  std::time_t started_ = std::time(nullptr);
  std::unique_ptr<TranscriptionService> asr_;
  std::unique_ptr<SpeechService> tts_;
  std::unique_ptr<ChatService> chat_;  // Last, since its experts take what memory is left.
  std::vector<Endpoint> endpoints_;
};

}  // namespace gloam::server
