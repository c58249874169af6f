#include "server/services.h"

namespace gloam::server {
namespace {

template <class Service>
Service& needed(const std::unique_ptr<Service>& service, std::string_view flag) {
  if (service) return *service;
  throw ApiError(404, fmt::format("this server has no model for this route; start it with {} MODEL", flag), "model",
                 "model_not_found");
}

}  // namespace

Services::Services(ServerState& state, Watcher& watcher) : state(state) {
  const Settings& settings = state.settings;
  if (!settings.asr.empty()) asr_ = std::make_unique<TranscriptionService>(state, watcher);
  if (!settings.tts.empty()) tts_ = std::make_unique<SpeechService>(state, asr_.get(), watcher);
  if (!settings.chat.empty()) chat_ = std::make_unique<ChatService>(state, watcher);
}

TranscriptionService& Services::asr() const { return needed(asr_, "--asr"); }

SpeechService& Services::tts() const { return needed(tts_, "--tts"); }

ChatService& Services::chat() const { return needed(chat_, "--chat"); }

}  // namespace gloam::server
