// The models that are served, and which of them answers what.
#pragma once

#include "server/chat_service.h"
#include "server/speech_service.h"

namespace gloam::server {

struct Route {
  std::string method;
  std::string path;  // One that ends in {id} takes anything there.
  std::function<Reply(Call& call, const std::string& id)> answer;
  bool needs_key = true;
};

class Routes {
 public:
  // Loads the models.
  Routes(Shared& shared, Watcher& watcher);

  // Throws 404 or 405 if there is none. Sets `id`.
  const Route& find(const Call& call, std::string& id) const;

 private:
  void add_model_routes();
  void add_own_routes();
  ToolJson models() const;
  std::string metrics();

  Shared& shared_;
  std::time_t started_ = std::time(nullptr);
  std::unique_ptr<TranscriptionService> asr_;
  std::unique_ptr<SpeechService> tts_;
  std::unique_ptr<ChatService> chat_;  // Last, since its experts take what memory is left.
  std::vector<Route> routes_;
};

}  // namespace gloam::server
