#include "tasks/chat/chat_model.h"

#include <algorithm>
#include <random>

#include "base/ascii.h"
#include "base/error.h"
#include "tasks/model_tokenizer.h"
#include "text/chat/named_templates.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr Index kMaxTemplateBytes = 1'000'000;

std::string chat_template(const OpenModel& model) {
  if (const Json settings = model.gguf_settings()) return settings["tokenizer.chat_template"].string_or("");
  if (const fs::path file = model.path() / "chat_template.jinja"; fs::exists(file)) {
    const std::string jinja = read_file(file, kMaxTemplateBytes);
    expect_utf8(jinja, file.string());
    return jinja.substr(jinja.starts_with("\uFEFF") ? 3 : 0);
  }
  const Json templates = model.files().settings_if_present("tokenizer_config.json")["chat_template"];
  if (!templates.is_array()) return templates.string_or("");
  for (const Json& entry : templates.items()) {
    if (entry["name"].string() == "default") return entry["template"].string();
  }
  return "";
}

SpecialTokens special_tokens(const OpenModel& model) {
  const auto spelling = [&](std::string_view name) {
    if (const Json settings = model.gguf_settings()) {
      const Json id = settings[fmt::format("tokenizer.ggml.{}_token_id", name)];
      const std::vector<Json> tokens = id ? settings["tokenizer.ggml.tokens"].items() : std::vector<Json>();
      return id && id.token() < std::ssize(tokens) ? tokens[id.token()].string() : "";
    }
    const Json token = model.files().settings_if_present("tokenizer_config.json")[fmt::format("{}_token", name)];
    return token.is_string() ? token.string() : token["content"].string_or("");
  };
  return {spelling("bos"), spelling("eos")};
}

Sampling advised_sampling(const Json& advice, const ChatDefaults& usual) {
  if (!advice["do_sample"].boolean_or(usual.samples)) return {};
  return {.temperature = static_cast<float>(advice["temperature"].number_or(usual.temperature)),
          .top_k = advice["top_k"] ? advice["top_k"].integer(-1, kMostTokens) : usual.top_k,
          .top_p = static_cast<float>(advice["top_p"].number_or(usual.top_p)),
          .min_p = static_cast<float>(std::clamp(advice["min_p"].number_or(0), 0.0, 1.0))};
}

}  // namespace

ChatModel::ChatModel(const OpenModel& model, const std::string& format_name, Watcher& watcher)
    : facts_(model.for_task(Task::kChat).facts()), tokenizer_(read_tokenizer(model)) {
  const Json advice = model.files().settings_if_present("generation_config.json");
  advice_ = advised_sampling(advice, facts_.chat);
  if (advice_.temperature == facts_.chat.temperature && advice_.top_p == facts_.chat.top_p)
    without_reasoning_ = facts_.chat.without_reasoning;
  repetition_penalty_ = static_cast<float>(std::clamp(advice["repetition_penalty"].number_or(1), 0.1, 10.0));
  if (!format_name.empty()) template_named(format_name);
  try {
    choose_format(model, format_name, watcher);
    bind_tokens(format());
  } catch (const Error& error) {
    why_no_format_ = error.what();
  }
}

void ChatModel::choose_format(const OpenModel& model, std::string name, Watcher& watcher) {
  const std::string remedy = "Give --chat-format with one of: " + chat_format_names();
  if (const std::string own = name.empty() ? chat_template(model) : ""; !own.empty()) {
    try {
      return void(format_.emplace(own, special_tokens(model)));
    } catch (const jinja::TemplateError& error) {
      fail("the chat template of {} fails at its {}. {}", model.path().string(), error.what(), remedy);
    }
  }
  if (name.empty()) {
    name = facts_.chat.format;
    if (name.empty()) fail("{} has no chat template. {}", model.path().string(), remedy);
    if (facts_.chat.format_is_guess)
      watcher.note(fmt::format("the model has no chat template, so it is taken for {}; --chat-format can say otherwise",
                               ascii_upper(name)));
  }
  const NamedTemplate named = template_named(name);
  tokenizer_.require(named.end_of_turn);
  format_.emplace(named.source, SpecialTokens());
  format_name_ = name;
}

void ChatModel::bind_tokens(const ChatFormat& format) {
  std::array<bool, kReplyTags.size()> has_token{};
  for (std::size_t tag = 0; tag < kReplyTags.size(); ++tag) {
    const std::optional<TokenId> token = tokenizer_.find(kReplyTags.at(tag));
    const bool is_used = kReplyTags.at(tag) == "<|assistant|>" ? format.calls().uses_metadata
                                                               : format.reasons() || format.has_own_calls();
    // In the general form the prompt shows a call as plain text, so that is how it comes back.
    has_token.at(tag) = token && is_used && (format.has_own_calls() || kReplyTags.at(tag).ends_with("think>"));
    if (token && has_token.at(tag)) tags_[*token] = tag;
  }
  syntax_ = ReplySyntax(format.calls(), format.reasons(), has_token);
  ends_of_turn_ = format.ends_of_turn(tokenizer_);
  ends_of_turn_.insert(ends_of_turn_.end(), facts_.tokens.eos.begin(), facts_.tokens.eos.end());
  for (const std::string_view spelling : facts_.chat.stop_tokens) {
    if (const std::optional<TokenId> token = tokenizer_.find(spelling)) ends_of_turn_.push_back(*token);
  }
}

const ChatFormat& ChatModel::format() const {
  if (!format_) throw Error(why_no_format_);
  return *format_;
}

std::string ChatModel::describe_format() const {
  return fmt::format("{}; calls tools {}{}", format_name_.empty() ? "its own template" : format_name_,
                     format().has_own_calls() ? fmt::format("as {}", format().calls().name) : "in the general form",
                     reasons() ? "; reasons" : "");
}

const TokenTrie& ChatModel::trie() const {
  std::call_once(trie_made_, [this] {
    std::vector<std::string> tokens(tokenizer_.size());
    for (TokenId token = 0; token < tokenizer_.size(); ++token) {
      const std::string_view bytes = tokenizer_.bytes_of(token);
      const bool looks_like_tag = std::ranges::any_of(bytes, [](unsigned char byte) { return byte >= kFirstTagByte; });
      if (!looks_like_tag && std::ranges::count(ends_of_turn_, token) == 0) tokens[token] = bytes;
    }
    for (const auto [token, tag] : tags_) tokens[token] = tag_byte(tag);
    trie_ = std::make_unique<TokenTrie>(std::move(tokens));
  });
  return *trie_;
}

void ChatModel::check(const ChatSettings& settings, Watcher& watcher) const {
  parse_tools(settings.tools);
  const ChatFormat& its = format();
  if (!settings.effort) return;
  const Effort effort = *settings.effort;
  if (!its.reasons() && effort != Effort::kNone) watcher.warn("this model does not reason, so the effort is ignored");
  if (its.reasons() && its.nearest(effort) != effort)
    watcher.warn(fmt::format("this model's lowest reasoning effort is {}",
                             its.nearest(effort) == Effort::kLow ? "low" : "high"));
}

Sampling ChatModel::sampling(const SamplingChoices& choices) const {
  return {.temperature = choices.temperature.value_or(advice_.temperature),
          .top_k = choices.top_k.value_or(advice_.top_k),
          .top_p = choices.top_p.value_or(advice_.top_p),
          .min_p = choices.min_p.value_or(advice_.min_p),
          .seed = choices.seed.value_or(std::random_device()())};
}

}  // namespace gloam
