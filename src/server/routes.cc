#include "server/routes.h"

#include "base/system.h"
#include "server/page.h"

namespace gloam::server {
namespace {

template <class Service>
Service& needed(const std::unique_ptr<Service>& service, std::string_view flag) {
  if (service) return *service;
  throw ApiError(404, fmt::format("this server has no model for this route; start it with {} MODEL", flag), "model",
                 "model_not_found");
}

}  // namespace

Routes::Routes(Shared& shared, Watcher& watcher) : shared_(shared) {
  const Settings& settings = shared.settings;
  if (!settings.asr.empty()) asr_ = std::make_unique<TranscriptionService>(shared, watcher);
  if (!settings.tts.empty()) tts_ = std::make_unique<SpeechService>(shared, asr_.get(), watcher);
  if (!settings.chat.empty()) chat_ = std::make_unique<ChatService>(shared, watcher);
  add_model_routes();
  add_own_routes();
}

void Routes::add_model_routes() {
  using Id = const std::string&;
  const auto add_voice = [this](Call& call, Id) {
    const Order place(needed(tts_, "--tts").worker());
    return tts_->voices().add(call);
  };
  routes_ = {
      {"POST", "/v1/audio/transcriptions", [this](Call& call, Id) { return needed(asr_, "--asr").transcribe(call); }},
      {"POST", "/v1/chat/completions", [this](Call& call, Id) { return needed(chat_, "--chat").chat(call); }},
      {"POST", "/v1/completions", [this](Call& call, Id) { return needed(chat_, "--chat").complete(call); }},
      {"POST", "/v1/audio/speech", [this](Call& call, Id) { return needed(tts_, "--tts").speak(call); }},
      {"POST", "/v1/audio/voices", add_voice},
      {"GET", "/v1/audio/voices", [this](Call&, Id) { return needed(tts_, "--tts").voices().list(); }},
      {"DELETE", "/v1/audio/voices/{id}", [this](Call&, Id id) { return needed(tts_, "--tts").voices().remove(id); }},
  };
}

void Routes::add_own_routes() {
  using Id = const std::string&;
  const ToolJson all = models();
  const auto one_model = [all](Call&, Id id) {
    for (const ToolJson& model : all) {
      if (model["id"] == id) return Reply{json_text(model)};
    }
    throw ApiError(404, fmt::format("this server has no model {:?}", id), "model", "model_not_found");
  };
  routes_.push_back(
      {"GET", "/v1/models", [all](Call&, Id) { return Reply{json_text({{"object", "list"}, {"data", all}})}; }});
  routes_.push_back({"GET", "/v1/models/{id}", one_model});
  routes_.push_back({"GET", "/metrics", [this](Call&, Id) { return Reply{metrics(), "text/plain; version=0.0.4"}; }});
  routes_.push_back({"GET", "/health", [](Call&, Id) { return Reply{R"({"status":"ok"})"}; }, /*needs_key=*/false});
  for (const auto& [path, file] : page_files())
    routes_.push_back({"GET", path, [file](Call&, Id) { return file; }, /*needs_key=*/false});
}

ToolJson Routes::models() const {
  ToolJson list = ToolJson::array();
  const auto add = [&](const std::string& model, const char* task) {
    list.push_back({{"id", served_name(model)},
                    {"object", "model"},
                    {"created", started_},
                    {"owned_by", "gloam"},
                    {"task", task}});
  };
  if (chat_) {
    add(shared_.settings.chat, "chat");
    list.back().update({{"max_model_len", chat_->context()}, {"reasons", chat_->reasons()}});
  }
  if (asr_) add(shared_.settings.asr, "asr");
  if (tts_) add(shared_.settings.tts, "tts");
  return list;
}

std::string Routes::metrics() {
  Metrics& metrics = shared_.metrics;
  const auto add = [&](const auto& service, std::string_view task) {
    if (!service) return;
    const std::string labels = fmt::format(R"(task="{}")", task);
    metrics.set("gloam_requests_running", labels, static_cast<double>(service->worker().running()));
    metrics.set("gloam_requests_waiting", labels, static_cast<double>(service->worker().waiting()));
  };
  add(asr_, "asr");
  add(chat_, "chat");
  add(tts_, "tts");
  metrics.set("process_resident_memory_bytes", "", static_cast<double>(resident_memory()));
  return metrics.text();
}

const Route& Routes::find(const Call& call, std::string& id) const {
  const std::string& path = call.path();
  std::string others;
  for (const Route& route : routes_) {
    const std::size_t open = route.path.find('{');
    if (open == std::string::npos ? path != route.path : !path.starts_with(route.path.substr(0, open))) continue;
    id = open == std::string::npos ? "" : path.substr(open);
    if (route.method == (call.method() == "HEAD" ? "GET" : call.method())) return route;
    others += (others.empty() ? "" : " or ") + route.method;
  }
  if (!others.empty()) throw ApiError(405, fmt::format("this route takes {}", others));
  const bool has_base = path.starts_with("/v1/") && !path.starts_with("/v1/v1/");
  throw ApiError(
      404,
      fmt::format("gloam has no route {:?}{}", path.substr(0, 200), has_base ? "" : "; the API's base URL ends in /v1"),
      "", "unknown_url");
}

}  // namespace gloam::server
