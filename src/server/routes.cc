#include "server/routes.h"

#include <fmt/ranges.h>

#include "base/system.h"
#include "server/documents.h"
#include "server/page.h"
#include "server/realtime/session.h"

namespace gloam::server {

Router::Router(Services& services) : services_(services), server_(services.state) {
  add_model_endpoints();
  add_server_endpoints();
}

void Router::add_model_endpoints() {
  using Id = const std::string&;
  const auto add_voice = [this](HttpRequest& http, Id) {
    const JobHandle slot(services_.tts().worker());
    return services_.tts().voices().add(http);
  };
  const auto chat = [this](ChatService::Protocol read, const char* prompt_key) {
    return [=, this](HttpRequest& http, Id) { return services_.chat().answer(http, read, prompt_key); };
  };
  endpoints_ = {
      {"POST", "/v1/audio/transcriptions", [this](HttpRequest& http, Id) { return services_.asr().transcribe(http); }},
      {"POST", "/v1/audio/translations",
       [this](HttpRequest& http, Id) { return services_.asr().transcribe(http, /*translates=*/true); }},
      {"POST", "/v1/chat/completions", chat(read_chat_completion, "messages")},
      {"POST", "/v1/completions", chat(read_text_completion, "prompt")},
      {"POST", "/v1/responses", chat(read_response, "input")},
      {"POST", "/v1/messages", chat(read_message, "messages")},
      {"POST", "/v1/messages/count_tokens",
       [this](HttpRequest& http, Id) { return services_.chat().count_tokens(http); }},
      {"POST", "/v1/audio/speech", [this](HttpRequest& http, Id) { return services_.tts().speak(http); }},
      {"POST", "/v1/audio/voices", add_voice},
      {"GET", "/v1/audio/voices", [this](HttpRequest&, Id) { return services_.tts().voices().list(); }},
      {"DELETE", "/v1/audio/voices/{id}", [this](HttpRequest&, Id id) { return services_.tts().voices().remove(id); }},
      {"GET", "/v1/realtime", [this](HttpRequest& http, Id) { return open_realtime(http); }},
      {"POST", "/v1/transcripts", [](HttpRequest& http, Id) { return write_transcript(http); }},
      {"POST", "/v1/markdown", [](HttpRequest& http, Id) { return render_markdown(http); }, true, /*is_quiet=*/true},
  };
}

HttpResponse Router::open_realtime(const HttpRequest& http) {
  const bool only_transcribes = http.query("intent") == "transcription" || server_.settings.chat.empty();
  if (only_transcribes) services_.asr();
  const WorkLimits& limits = server_.settings.limits;
  const bool has_room = ++sockets_ <= limits.running + limits.waiting;
  const std::shared_ptr<void> place(nullptr, [this](void* /*nothing*/) { --sockets_; });
  if (!has_room)
    throw ApiError(429, "the server has as many sockets as --batch and --queue allow", "", "rate_limit_exceeded");
  return {.upgrade = [this, only_transcribes, place](SocketPeer::Send send) {
    return std::make_unique<RealtimeSession>(
        services_, only_transcribes, [send = std::move(send)](const ToolJson& event) { send(json_text(event)); });
  }};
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
  if (!server_.settings.chat.empty()) {
    add(server_.settings.chat, "chat");
    list.back().update({{"max_model_len", services_.chat().context()}, {"reasons", services_.chat().reasons()}});
  }
  if (!server_.settings.asr.empty()) {
    add(server_.settings.asr, "asr");
    list.back().update({{"languages", services_.asr().languages()}, {"translates", services_.asr().is_prompted()}});
  }
  if (!server_.settings.tts.empty()) {
    add(server_.settings.tts, "tts");
    list.back()["clones"] = services_.tts().facts().clones;
  }
  return list;
}

std::string Router::metrics() {
  Metrics& metrics = server_.metrics;
  const auto add = [&](Worker& worker, std::string_view task) {
    const std::string labels = fmt::format(R"(task="{}")", task);
    metrics.set("gloam_requests_running", labels, static_cast<double>(worker.running()));
    metrics.set("gloam_requests_waiting", labels, static_cast<double>(worker.waiting()));
  };
  if (!server_.settings.asr.empty()) add(services_.asr().worker(), "asr");
  if (!server_.settings.chat.empty()) add(services_.chat().worker(), "chat");
  if (!server_.settings.tts.empty()) add(services_.tts().worker(), "tts");
  metrics.set("gloam_sockets_open", "", static_cast<double>(sockets_));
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
