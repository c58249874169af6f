#include "tasks/chat.h"

#include <random>

#include "base/error.h"
#include "text/unicode.h"

namespace gloam {
namespace {

const ChatFormat& choose_format(const OpenModel& model, const ChatOptions& options) {
  if (model.facts().family != Family::kLlama) {
    fail<UsageError>("{} is a speech recogniser; use it with `gloam transcribe`", model.folder().string());
  }
  return options.chat_format.empty() ? chat_format_of(model.folder()) : chat_format_named(options.chat_format);
}

Sampling choose_sampling(const OpenModel& model, const ChatOptions& options) {
  Json advice = Json::read_if_present(model.folder() / "generation_config.json");
  if (!advice["do_sample"].boolean_or(false)) advice = {};
  return {
      .temperature = options.temperature.value_or(advice["temperature"].number_or(advice ? 1 : 0)),
      .top_k =
          options.top_k.value_or(advice["top_k"] ? advice["top_k"].integer(-1, std::numeric_limits<int>::max()) : 0),
      .top_p = options.top_p.value_or(advice["top_p"].number_or(1)),
      .seed = options.seed.value_or(std::random_device()()),
  };
}

}  // namespace

Conversation::Conversation(const OpenModel& model, const EngineOptions& engine_options, const ChatOptions& options,
                           Watcher& watcher)
    : format_(choose_format(model, options)),
      tokenizer_(Tokenizer::read(model.folder())),
      sampling_(choose_sampling(model, options)),
      max_tokens_(options.max_tokens),
      engine_(model, engine_options, watcher) {
  expect_utf8(options.system, "the system message");
  if (!options.system.empty()) messages_.push_back({"system", options.system});
}

void Conversation::ask(const std::string& question, const std::function<void(std::string_view)>& on_text,
                       Watcher& watcher) {
  expect_utf8(question, "the prompt");
  std::vector<Message> messages = messages_;
  messages.push_back({"user", question});
  Request request{.prompt = format_.render(messages).encode(tokenizer_),
                  .max_tokens = max_tokens_,
                  .sampling = sampling_,
                  .prefix = &prefix_};
  request.eos.emplace(engine_.decoder().tokens().eos).push_back(tokenizer_.require(format_.end_of_turn));
  const Index prompt_length = std::ssize(request.prompt);

  std::string& answer = messages.emplace_back("assistant").content;
  Utf8Stream stream;
  const auto emit = [&](const std::string& text) {
    answer += text;
    if (!text.empty()) on_text(text);
  };
  request.on_token = [&](std::span<const TokenId> generated, std::span<const float> /*logits*/) {
    emit(stream.add(tokenizer_.bytes_of(generated.back())));
    return true;
  };
  request.on_finish = [&](const Generation& generation) {
    emit(stream.finish());
    if (generation.finish != Finish::kLength) return;
    const Index length = std::ssize(generation.tokens);
    watcher.warn(
        fmt::format("the answer was cut off after {} tokens, {}", length,
                    length == max_tokens_ ? "the limit set by --max-tokens" : "where the model's context ends"));
  };

  Scheduler scheduler(engine_.decoder(), {});
  scheduler.submit(std::move(request));
  ++sampling_.seed;  // Each turn draws afresh.
  try {
    while (scheduler.pending() > 0) {
      scheduler.step(watcher);
      if (const Index done = prefix_.cache->length(); done < prompt_length) {
        watcher.progress("reading the prompt", static_cast<double>(done), static_cast<double>(prompt_length));
      }
    }
  } catch (const Cancelled&) {
    if (!answer.empty()) messages_ = messages;
    throw;
  }
  messages_ = messages;
}

}  // namespace gloam
