#include "server/routes.h"

#include <fmt/ranges.h>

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

Router::Router(ServerState& server, Watcher& watcher) : server_(server) {
  const Settings& settings = server.settings;
  if (!settings.asr.empty()) asr_ = std::make_unique<TranscriptionService>(server, watcher);
  if (!settings.tts.empty()) tts_ = std::make_unique<SpeechService>(server, asr_.get(), watcher);
  if (!settings.chat.empty()) chat_ = std::make_unique<ChatService>(server, watcher);
  add_model_endpoints();
  add_server_endpoints();
}

void Router::add_model_endpoints() {
  using Id = const std::string&;
  const auto add_voice = [this](HttpRequest& http, Id) {
    const JobHandle slot(needed(tts_, "--tts").worker());
    return tts_->voices().add(http);
  };
  const auto chat = [this](ChatService::Protocol read, const char* prompt_key) {
    return [=, this](HttpRequest& http, Id) { return needed(chat_, "--chat").answer(http, read, prompt_key); };
  };
  endpoints_ = {
      {"POST", "/v1/audio/transcriptions",
       [this](HttpRequest& http, Id) { return needed(asr_, "--asr").transcribe(http); }},
      {"POST", "/v1/audio/translations",
       [this](HttpRequest& http, Id) { return needed(asr_, "--asr").transcribe(http, /*translates=*/true); }},
      {"POST", "/v1/chat/completions", chat(read_chat_completion, "messages")},
      {"POST", "/v1/completions", chat(read_text_completion, "prompt")},
      {"POST", "/v1/responses", chat(read_response, "input")},
      {"POST", "/v1/messages", chat(read_message, "messages")},
      {"POST", "/v1/messages/count_tokens",
       [this](HttpRequest& http, Id) { return needed(chat_, "--chat").count_tokens(http); }},
      {"POST", "/v1/audio/speech", [this](HttpRequest& http, Id) { return needed(tts_, "--tts").speak(http); }},
      {"POST", "/v1/audio/voices", add_voice},
      {"GET", "/v1/audio/voices", [this](HttpRequest&, Id) { return needed(tts_, "--tts").voices().list(); }},
      {"DELETE", "/v1/audio/voices/{id}",
       [this](HttpRequest&, Id id) { return needed(tts_, "--tts").voices().remove(id); }},
  };
}

void Router::add_server_endpoints() {
  using Id = const std::string&;
  const ToolJson all = models();
  const auto one_model = [all](HttpRequest&, Id id) {
    for (const ToolJson& model : all) {
      if (model["id"] == id) return HttpResponse{json_text(model)};
    }
    throw ApiError(404, fmt::format("this server has no model {:?}", id), "model", "model_not_found");
  };
  endpoints_.push_back({"GET", "/v1/models", [all](HttpRequest&, Id) {
                          return HttpResponse{json_text({{"object", "list"}, {"data", all}})};
                        }});
  endpoints_.push_back({"GET", "/v1/models/{id}", one_model});
  endpoints_.push_back(
      {"GET", "/metrics", [this](HttpRequest&, Id) { return HttpResponse{metrics(), "text/plain; version=0.0.4"}; }});
  endpoints_.push_back(
      {"GET", "/health", [](HttpRequest&, Id) { return HttpResponse{R"({"status":"ok"})"}; }, /*needs_key=*/false});
  for (const auto& [path, file] : page_files())
    endpoints_.push_back({"GET", path, [file](HttpRequest&, Id) { return file; }, /*needs_key=*/false});
}

ToolJson Router::models() const {
  ToolJson list = ToolJson::array();
  const auto add = [&](const std::string& model, const char* task) {
    list.push_back({{"id", served_name(model)},
                    {"object", "model"},
                    {"created", started_},
                    {"owned_by", "gloam"},
                    {"task", task}});
  };
  if (chat_) {
    add(server_.settings.chat, "chat");
    list.back().update({{"max_model_len", chat_->context()}, {"reasons", chat_->reasons()}});
  }
  if (asr_) add(server_.settings.asr, "asr");
  if (tts_) add(server_.settings.tts, "tts");
  return list;
}

std::string Router::metrics() {
  Metrics& metrics = server_.metrics;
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

const Endpoint& Router::find(const HttpRequest& http, std::string& id) const {
  const std::string& path = http.path();
  std::string others;
  for (const Endpoint& endpoint : endpoints_) {
    const std::size_t open = endpoint.path.find('{');
    if (open == std::string::npos ? path != endpoint.path : !path.starts_with(endpoint.path.substr(0, open))) continue;
    id = open == std::string::npos ? "" : path.substr(open);
    if (endpoint.method == (http.method() == "HEAD" ? "GET" : http.method())) return endpoint;
    others += (others.empty() ? "" : " or ") + endpoint.method;
  }
  if (!others.empty()) throw ApiError(405, fmt::format("this route takes {}", others));
  const bool has_base = path.starts_with("/v1/") && !path.starts_with("/v1/v1/");
  const auto page = page_files();
  std::vector<std::string> routes;
  for (const Endpoint& endpoint : endpoints_) {
    if (!page.contains(endpoint.path)) routes.push_back(endpoint.method + " " + endpoint.path);
  }
  throw ApiError(404,
                 fmt::format("gloam has no route {:?}{}. It has: {}", path.substr(0, 200),
                             has_base ? "" : "; the API's base URL ends in /v1", fmt::join(routes, ", ")),
                 "", "unknown_url");
}

}  // namespace gloam::server
