#include "tasks/chat/chat_model.h"

#include <algorithm>
#include <random>

#include "base/ascii.h"
#include "base/error.h"
#include "tasks/model_tokenizer.h"
#include "text/reply_parser.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr Index kMaxTemplateBytes = 1'000'000;

std::string chat_template(const OpenModel& model) {
  if (const Json settings = model.gguf_settings()) return settings["tokenizer.chat_template"].string_or("");
  if (const fs::path file = model.path() / "chat_template.jinja"; fs::exists(file)) {
    const std::string jinja = read_file(file, kMaxTemplateBytes);
    expect_utf8(jinja, file.string());
    return jinja;
  }
  const Json templates = model.files().settings_if_present("tokenizer_config.json")["chat_template"];
  if (!templates.is_array()) return templates.string_or("");
  for (const Json& entry : templates.items()) {
    if (entry["name"].string() == "default") return entry["template"].string();
  }
  return "";
}

Sampling advised_sampling(const Json& advice, const ChatDefaults& usual) {
  if (!advice["do_sample"].boolean_or(usual.samples)) return {};
  return {.temperature = static_cast<float>(advice["temperature"].number_or(1)),
          .top_k = advice["top_k"] ? advice["top_k"].integer(-1, kMostTokens) : 0,
          .top_p = static_cast<float>(advice["top_p"].number_or(usual.top_p))};
}

}  // namespace

const ChatFormat& chat_format_for(const OpenModel& model, Watcher& watcher) {
  const std::string jinja = chat_template(model);
  if (const ChatFormat* format = chat_format_of(jinja)) return *format;
  const ChatDefaults& usual = model.facts().chat;
  if (!jinja.empty() || usual.format.empty()) {
    fail("{} has {}. Give --chat-format with one of: {}", model.path().string(),
         jinja.empty() ? "no chat template" : "a chat template that gloam does not know", chat_format_names());
  }
  if (usual.format_is_guess) {
    watcher.note(fmt::format("the model has no chat template, so it is taken for {}; --chat-format can say otherwise",
                             ascii_upper(usual.format)));
  }
  return chat_format_named(usual.format);
}

ChatModel::ChatModel(const OpenModel& model, const std::string& format_name, Watcher& watcher)
    : facts_(model.for_task(Task::kChat).facts()), tokenizer_(read_tokenizer(model)) {
  const Json advice = model.files().settings_if_present("generation_config.json");
  advice_ = advised_sampling(advice, facts_.chat);
  repetition_penalty_ = static_cast<float>(std::clamp(advice["repetition_penalty"].number_or(1), 0.1, 10.0));
  if (!format_name.empty()) format_ = &chat_format_named(format_name);
  try {
    if (format_ == nullptr) format_ = &chat_format_for(model, watcher);
  } catch (const Error& error) {
    why_no_format_ = error.what();
    return;
  }
  if (!format_->reasons_and_calls) return;
  for (const std::string_view tag : kReplyTags) tags_[tokenizer_.require(tag)] = tag;
}

const ChatFormat& ChatModel::format() const {
  if (format_ == nullptr) throw Error(why_no_format_);
  return *format_;
}

void ChatModel::check(const ChatSettings& settings, Watcher& watcher) const {
  const std::string_view name = format().name;
  if (!format().reasons_and_calls && (settings.effort || settings.keeps_reasoning || !settings.tools.empty()))
    fail<UsageError>("the chat format {} has no reasoning and no tools", name);
  if (name == "glm-5.2" && settings.effort == Effort::kLow) watcher.warn("GLM-5.2's lowest reasoning effort is high");
  if (name == "glm-5.3" && settings.effort == Effort::kNone) watcher.warn("GLM-5.3's lowest reasoning effort is low");
  format().render({}, settings);
}

Sampling ChatModel::sampling(const SamplingChoices& choices) const {
  return {.temperature = choices.temperature.value_or(advice_.temperature),
          .top_k = choices.top_k.value_or(advice_.top_k),
          .top_p = choices.top_p.value_or(advice_.top_p),
          .seed = choices.seed.value_or(std::random_device()())};
}

Tokens ChatModel::ends_of_turn() const {
  Tokens ends = facts_.tokens.eos;
  ends.push_back(tokenizer_.require(format().end_of_turn));
  if (format().reasons_and_calls) ends.push_back(tokenizer_.require("<|observation|>"));
  for (const std::string_view spelling : facts_.chat.stop_tokens) {
    if (const std::optional<TokenId> token = tokenizer_.find(spelling)) ends.push_back(*token);
  }
  return ends;
}

}  // namespace gloam
