#include "server/chat_service.h"

#include "server/completion_writer.h"

namespace gloam::server {
namespace {

constexpr Index kMostBodyBytes = 8'000'000;

// A pass holds up whoever arrives during it, and gives each answer under way only one token. But with streamed experts
// it reads nearly all of them, however few its rows.
struct PromptRows {
  Index alone;
  Index beside_others;
};
constexpr PromptRows kRowsInMemory = {128, 32};
constexpr PromptRows kRowsFromDisk = {2048, 256};

}  // namespace

// One request in the batch.
class ChatService::Completion {
 public:
  Completion(ChatService& service, const CompletionRequest& request, Channel& channel)
      : service_(service),
        channel_(channel),
        writer_(request, service.name_, service.model_.tokenizer(), channel),
        answer_(service.model_, request.answer, writer_.sink()) {
    Request generation = answer_.request(request.prompt);
    generation.is_paused = [&channel] { return channel.is_paused(); };
    generation.on_finish = [this, length = request.prompt.size()](const Generation& result) {
      Metrics& metrics = service_.server_.metrics;
      metrics.count("gloam_prompt_tokens_total", "", static_cast<double>(length));
      metrics.count("gloam_cached_tokens_total", "", static_cast<double>(result.reused));
      metrics.count("gloam_generated_tokens_total", "", static_cast<double>(result.tokens.size()));
      writer_.finish(result, answer_.finish(result));
    };
    ticket_ = service.scheduler_.submit(std::move(generation));
  }
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;
  ~Completion() { service_.scheduler_.cancel(ticket_); }

  void step(Index most_rows) {
    const PromptRows rows = service_.opened_.facts().has_experts ? kRowsFromDisk : kRowsInMemory;
    service_.scheduler_.step_for(
        ticket_, std::min(most_rows, service_.worker_.running() > 1 ? rows.beside_others : rows.alone), channel_);
  }

 private:
  ChatService& service_;
  Channel& channel_;
  CompletionWriter writer_;
  Answer answer_;
  Index ticket_;
};

ChatService::ChatService(ServerState& server, Watcher& watcher)
    : server_(server),
      name_(served_name(server.settings.chat)),
      opened_(server.settings.locate(server.settings.chat, Task::kChat, watcher)),
      model_(opened_, server.settings.load.chat_format, watcher),
      context_(std::min(opened_.facts().context, server.settings.context.value_or(opened_.facts().context))),
      engine_(opened_, server.settings.load.runtime, watcher, load_draft_model(opened_, server.settings.load, watcher)),
      scheduler_(engine_.decoder(),
                 {.sequences = server.settings.limits.running, .kept_tokens = server.settings.kept_tokens}),
      worker_(server.device_lock, server.settings.limits) {
  try {
    model_.format();
  } catch (const Error& error) {
    watcher.warn(fmt::format("only /v1/completions will work: {}", error.what()));
  }
}

HttpResponse ChatService::chat(HttpRequest& http) {
  const JobHandle handle(worker_);
  CompletionRequest request = read_chat_request(http.read_body(kMostBodyBytes), model_, context_, handle.channel());
  return answer(http, handle, std::move(request));
}

HttpResponse ChatService::complete(HttpRequest& http) {
  const JobHandle handle(worker_);
  CompletionRequest request = read_text_request(http.read_body(kMostBodyBytes), model_, context_);
  return answer(http, handle, std::move(request));
}

HttpResponse ChatService::answer(const HttpRequest& http, const JobHandle& handle, CompletionRequest request) {
  const bool streams = request.streams;
  const Index most_rows = engine_.model().plan().prompt_rows(std::ssize(request.prompt));
  handle.submit([this, most_rows, request = std::move(request)](Channel& channel) -> Step {
    return [most_rows, completion = std::make_shared<Completion>(*this, request, channel)] {
      completion->step(most_rows);
    };
  });
  return streams ? handle.sse_response(http) : handle.full_response(http, "application/json");
}

}  // namespace gloam::server
