#include "tasks/chat.h"

#include <chrono>
#include <random>

#include "base/error.h"

namespace gloam {
namespace {

using Clock = std::chrono::steady_clock;

const ChatFormat& choose_format(const OpenModel& model, const ChatOptions& options, Watcher& watcher) {
  if (model.facts().mel_bins > 0)
    fail<UsageError>("{} is a speech recogniser; use it with `gloam transcribe`", model.path().string());
  const ChatFormat& format =
      options.chat_format.empty() ? model.chat_format(watcher) : chat_format_named(options.chat_format);
  const ChatSettings& settings = options.settings;
  if (!format.reasons_and_calls && (settings.effort || settings.keeps_reasoning || !settings.tools.empty())) {
    fail<UsageError>("the chat format {} has no reasoning and no tools", format.name);
  }
  if (format.name == "glm-5.2" && settings.effort == Effort::kLow)
    watcher.note("GLM-5.2's lowest reasoning effort is high");
  if (format.name == "glm-5.3" && settings.effort == Effort::kNone)
    watcher.note("GLM-5.3's lowest reasoning effort is low");
  format.render({}, settings);  // Faulty tools should not wait for the weights.
  return format;
}

Sampling choose_sampling(const OpenModel& model, const ChatOptions& options) {
  Json advice = model.generation_config();
  // GLM-5's file gives a temperature without saying that it samples.
  if (!advice["do_sample"].boolean_or(model.streams_experts())) advice = {};
  return {
      .temperature = options.temperature.value_or(advice["temperature"].number_or(advice ? 1 : 0)),
      .top_k =
          options.top_k.value_or(advice["top_k"] ? advice["top_k"].integer(-1, std::numeric_limits<int>::max()) : 0),
      .top_p = options.top_p.value_or(advice["top_p"].number_or(1)),
      .seed = options.seed.value_or(std::random_device()()),
  };
}

// Turns the progress of each pass into that of the whole prompt.
class PromptWatcher : public Watcher {
 public:
  PromptWatcher(Watcher& outer, Index total) : outer_(outer), total_(total) {}

  void poll() override { outer_.poll(); }
  void pass_progress(double share) override {
    outer_.progress("reading the prompt", static_cast<double>(done_) + share * static_cast<double>(rows_),
                    static_cast<double>(total_));
  }
  void start_pass(Index done, Index most_rows) {
    done_ = done;
    rows_ = std::min(most_rows, total_ - done);
  }

 private:
  Watcher& outer_;
  Index total_;
  Index done_ = 0;
  Index rows_ = 0;
};

}  // namespace

Conversation::Conversation(const OpenModel& model, const EngineOptions& engine_options, const ChatOptions& options,
                           Watcher& watcher)
    : format_(choose_format(model, options, watcher)),
      settings_(options.settings),
      tokenizer_(model.tokenizer()),
      sampling_(choose_sampling(model, options)),
      max_tokens_(options.max_tokens),
      engine_(model, engine_options, watcher) {
  expect_utf8(options.system, "the system message");
  if (!options.system.empty()) messages_.push_back({"system", options.system});
  if (!format_.reasons_and_calls) return;
  for (const std::string_view tag : kReplyTags) tags_[tokenizer_.require(tag)] = tag;
}

TurnReport Conversation::ask(std::span<const std::string> texts, const ReplySink& sink, Watcher& watcher) {
  std::vector<Message> messages = messages_;
  for (const std::string& text : texts) {
    expect_utf8(text, "the prompt");
    messages.push_back({open_calls().empty() ? "user" : "tool", text});
  }
  const Prompt prompt = format_.render(messages, settings_);
  ReplyParser parser(prompt.spelling().ends_with("<think>"), settings_.tools, sink);

  try {
    const TurnReport report = generate(request_for(prompt, parser), watcher);
    parser.finish();
    messages.push_back(parser.message());
    messages_ = messages;
    return report;
  } catch (const Cancelled&) {
    Message& answer = messages.emplace_back(parser.message());
    const bool begun = !answer.content.empty() || answer.reasoning != "" || !answer.tool_calls.empty();
    answer.tool_calls.clear();  // Whoever stops an answer is not going to run its calls.
    if (begun) messages_ = messages;
    throw;
  }
}

Request Conversation::request_for(const Prompt& prompt, ReplyParser& parser) {
  Request request{
      .prompt = prompt.encode(tokenizer_), .max_tokens = max_tokens_, .sampling = sampling_, .prefix = &prefix_};
  ++sampling_.seed;  // Each turn draws afresh.
  Tokens& eos = request.eos.emplace(engine_.decoder().tokens().eos);
  eos.push_back(tokenizer_.require(format_.end_of_turn));
  if (format_.reasons_and_calls) eos.push_back(tokenizer_.require("<|observation|>"));
  // The head is padded with rows that stand for no token.
  request.steer = [&](std::span<const TokenId> /*generated*/, std::span<float> logits) {
    std::ranges::fill(logits.subspan(std::min(tokenizer_.size(), std::ssize(logits))),
                      -std::numeric_limits<float>::infinity());
  };
  request.on_token = [&](std::span<const TokenId> generated, std::span<const float> /*logits*/) {
    const auto tag = tags_.find(generated.back());
    tag != tags_.end() ? parser.add_tag(tag->second) : parser.add_text(tokenizer_.bytes_of(generated.back()));
    return true;
  };
  return request;
}

TurnReport Conversation::generate(Request request, Watcher& watcher) {
  TurnReport report{.prompt_tokens = std::ssize(request.prompt)};
  request.on_finish = [&](const Generation& generation) {
    report.answer_tokens = std::ssize(generation.tokens);
    report.drafted = generation.drafted;
    report.accepted = generation.accepted;
    if (generation.finish != Finish::kLength) return;
    watcher.warn(fmt::format(
        "the answer was cut off after {} tokens, {}", report.answer_tokens,
        report.answer_tokens == max_tokens_ ? "the limit set by --max-tokens" : "where the model's context ends"));
  };
  const Index block = engine_.prompt_rows(report.prompt_tokens);
  Scheduler scheduler(engine_.decoder(), {.prompt_rows = block});
  scheduler.submit(std::move(request));
  report.reused_tokens = prefix_.cache->length();

  PromptWatcher prompt_watcher(watcher, report.prompt_tokens - report.reused_tokens);
  const auto start = Clock::now();
  while (prefix_.cache->length() < report.prompt_tokens) {
    prompt_watcher.start_pass(prefix_.cache->length() - report.reused_tokens, block);
    scheduler.step(prompt_watcher);
  }
  watcher.progress("reading the prompt", 1, 1);
  const auto prompt_end = Clock::now();
  const cpu::ExpertTraffic before = engine_.traffic();
  scheduler.run_to_end(watcher);
  report.prompt_seconds = std::chrono::duration<double>(prompt_end - start).count();
  report.answer_seconds = std::chrono::duration<double>(Clock::now() - prompt_end).count();
  report.answer_traffic = engine_.traffic() - before;
  return report;
}

}  // namespace gloam
