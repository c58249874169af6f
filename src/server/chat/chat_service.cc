#include "server/chat/chat_service.h"

#include <list>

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

// One request in the batch, with an answer for each of its choices.
class ChatService::Completion {
 public:
  Completion(ChatService& service, const Exchange& exchange, Channel& channel)
      : service_(service), channel_(channel), writer_(exchange.writer), usage_{std::ssize(exchange.request.prompt)} {
    AnswerOptions options = exchange.request.answer;
    for (Index choice = 0; choice < exchange.choices; ++choice) {
      Answer& answer = answers_.emplace_back(service.model_, options, writer_->sink(choice));
      if (auto& seed = options.completion.sampling.seed) ++*seed;
      Request generation = answer.request(exchange.request.prompt);
      generation.is_paused = [&channel] { return channel.is_paused(); };
      generation.on_finish = [this, choice, &answer](const Generation& result) { end_choice(choice, answer, result); };
      tickets_.emplace_back(service.scheduler_, std::move(generation));
    }
  }

  void step(Index most_rows) {
    const PromptRows rows = service_.opened_.facts().has_experts ? kRowsFromDisk : kRowsInMemory;
    // The first choice runs the prompt, and the others then borrow it.
    const auto reader = std::ranges::find_if(
        tickets_, [](const Ticket& ticket) { return ticket.scheduler.is_in_prompt(ticket.number); });
    service_.scheduler_.step_for((reader != tickets_.end() ? *reader : tickets_.front()).number,
                                 std::min(most_rows, service_.worker_.running() > 1 ? rows.beside_others : rows.alone),
                                 channel_);
  }

 private:
  struct Ticket {
    Ticket(Scheduler& scheduler, Request request)
        : scheduler(scheduler), number(scheduler.submit(std::move(request))) {}
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() { scheduler.cancel(number); }

    Scheduler& scheduler;
    Index number;
  };

  void end_choice(Index choice, Answer& answer, const Generation& result) {
    const Ending ending = answer.finish(result);
    if (choice == 0) usage_.cached_tokens = result.reused;
    usage_.answer_tokens += std::ssize(result.tokens);
    usage_.reasoning_tokens += ending.reasoning_tokens;
    writer_->end_choice(choice, ending);
    if (++ended_ < answers_.size()) return;
    Metrics& metrics = service_.server_.metrics;
    metrics.count("gloam_prompt_tokens_total", "", static_cast<double>(usage_.prompt_tokens));
    metrics.count("gloam_cached_tokens_total", "", static_cast<double>(usage_.cached_tokens));
    metrics.count("gloam_generated_tokens_total", "", static_cast<double>(usage_.answer_tokens));
    writer_->finish(usage_);
    channel_.close();
  }

  ChatService& service_;
  Channel& channel_;
  std::shared_ptr<ReplyWriter> writer_;
  Usage usage_;
  std::list<Answer> answers_;
  std::list<Ticket> tickets_;
  std::size_t ended_ = 0;
};

ChatService::ChatService(ServerState& server, Watcher& watcher)
    : server_(server),
      name_(served_name(server.settings.chat)),
      opened_(server.settings.locate(server.settings.chat, Task::kChat, watcher)),
      model_(opened_, server.settings.load.chat_format, watcher),
      context_(std::min(opened_.facts().context, server.settings.context.value_or(opened_.facts().context))),
      engine_(opened_, server.settings.load.runtime, watcher, load_draft_model(opened_, server.settings.load, watcher)),
      store_(open_prompt_store(opened_, engine_, server.settings.load, watcher)),
      scheduler_(engine_.decoder(),
                 {.sequences = server.settings.limits.running, .kept_tokens = server.settings.kept_tokens},
                 store_.get()),
      worker_(server.device_lock, server.settings.limits) {
  try {
    model_.format();
  } catch (const Error& error) {
    watcher.warn(fmt::format("only /v1/completions will work: {}", error.what()));
  }
}

void ChatService::submit(const JobHandle& handle, Exchange exchange) {
  const Index most_rows = engine_.model().plan().prompt_rows(std::ssize(exchange.request.prompt));
  handle.submit([this, most_rows, exchange = std::move(exchange)](Channel& channel) -> Step {
    return [most_rows, completion = std::make_shared<Completion>(*this, exchange, channel)] {
      completion->step(most_rows);
    };
  });
}

HttpResponse ChatService::answer(HttpRequest& http, Protocol read, const char* prompt_key) try {
  const JobHandle handle(worker_);
  Exchange exchange = read(http.read_body(kMostBodyBytes), served(handle));
  const std::shared_ptr<EventStream> events = exchange.streams ? exchange.writer : nullptr;
  submit(handle, std::move(exchange));
  return events ? handle.sse_response(http, events) : handle.full_response(http, "application/json");
} catch (const PromptTooLong& error) {
  // Anthropic's clients know this failure by its first words, and OpenAI's by its code or by the rest.
  throw ApiError(
      400,
      fmt::format(
          "prompt is too long: {} tokens > {} maximum, since the maximum context length is {} tokens; shorten it",
          error.least_tokens, context_ - 1, context_),
      prompt_key, "context_length_exceeded");
}

HttpResponse ChatService::count_tokens(HttpRequest& http) {
  const JobHandle handle(worker_);
  const Exchange exchange =
      read_message(http.read_body(kMostBodyBytes), {model_, name_, kMostTokens, handle.channel()});
  return {json_text({{"input_tokens", exchange.request.prompt.size()}})};
}

}  // namespace gloam::server
