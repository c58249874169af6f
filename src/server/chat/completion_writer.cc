#include "server/chat/completion_writer.h"

#include <algorithm>
#include <ctime>

namespace gloam::server {
namespace {

Index characters_in(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

CompletionWriter::CompletionWriter(CompletionForm form, const Tokens& prompt, const Served& served)
    : form_(form),
      tokenizer_(served.model.tokenizer()),
      channel_(served.channel),
      head_({{"id", new_id(form.is_chat ? "chatcmpl-" : "cmpl-")},
             {"object", !form.is_chat  ? "text_completion"
                        : form.streams ? "chat.completion.chunk"
                                       : "chat.completion"},
             {"created", std::time(nullptr)},
             {"model", served.name}}) {
  Index characters = 0;
  for (const TokenId token : prompt) characters += characters_in(tokenizer_.bytes_of(token));
  for (Index index = 0; index < form.choices; ++index) {
    choices_.push_back({index, characters});
    if (form.streams && form.is_chat) send_delta(choices_.back(), {{"role", "assistant"}, {"content", ""}});
  }
}

AnswerSink CompletionWriter::sink(Index index) {
  Choice& choice = choices_[index];
  return {{[&](std::string_view text) { add_text(choice, "reasoning_content", text); },
           [&](std::string_view text) { add_text(choice, "content", text); },
           [&](const ToolCall& call) { add_call(choice, call); }},
          [&](std::span<const TokenOdds> logprobs) { add_logprobs(choice, logprobs); }};
}

void CompletionWriter::add_text(Choice& choice, const char* key, std::string_view text) {
  if (form_.streams) return send_delta(choice, {{key, text}});
  if (!choice.message[key].is_string()) choice.message[key] = "";
  choice.message[key].get_ref<std::string&>() += text;
}

void CompletionWriter::add_call(Choice& choice, const ToolCall& call) {
  ToolJson entry = {{"id", new_id("call_")},
                    {"type", "function"},
                    {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
  const Index index = choice.calls++;
  if (!form_.streams) return choice.message["tool_calls"].push_back(entry);
  entry["index"] = index;
  send_delta(choice, {{"tool_calls", ToolJson::array({entry})}});
}

void CompletionWriter::add_logprobs(Choice& choice, std::span<const TokenOdds> logprobs) {
  const auto describe = [&](TokenOdds one) {
    const std::string_view bytes = tokenizer_.bytes_of(one.token);
    return ToolJson{{"token", repair_utf8(bytes)},
                    {"logprob", one.log_probability},
                    {"bytes", std::vector<std::uint8_t>(bytes.begin(), bytes.end())}};
  };
  ToolJson chosen = describe(logprobs.front());
  if (form_.is_chat) {
    chosen["top_logprobs"] = ToolJson::array();
    for (const TokenOdds other : logprobs.subspan(1)) chosen["top_logprobs"].push_back(describe(other));
    return choice.logprobs["content"].push_back(chosen);
  }
  ToolJson likeliest = ToolJson::object();
  for (const TokenOdds other : logprobs)
    likeliest.emplace(repair_utf8(tokenizer_.bytes_of(other.token)), other.log_probability);
  choice.logprobs["tokens"].push_back(chosen["token"]);
  choice.logprobs["token_logprobs"].push_back(chosen["logprob"]);
  choice.logprobs["top_logprobs"].push_back(likeliest);
  choice.logprobs["text_offset"].push_back(choice.characters);
  choice.characters += characters_in(tokenizer_.bytes_of(logprobs.front().token));
}

ToolJson CompletionWriter::described(Choice& choice, const ToolJson& said) const {
  const char* key = !form_.is_chat ? "text" : form_.streams ? "delta" : "message";
  return {{"index", choice.index},
          {key, form_.is_chat ? said : ToolJson(said.value("content", ""))},
          {"logprobs", std::exchange(choice.logprobs, nullptr)},
          {"finish_reason", choice.finish_reason}};
}

ToolJson CompletionWriter::envelope(std::vector<ToolJson> choices) const {
  ToolJson whole = head_;
  whole["choices"] = std::move(choices);
  if (form_.streams_usage) whole["usage"] = nullptr;
  return whole;
}

void CompletionWriter::end_choice(Index index, const Ending& ending) {
  Choice& choice = choices_[index];
  choice.finish_reason = !ending.is_whole ? "length" : choice.calls > 0 ? "tool_calls" : "stop";
  if (choice.calls == 0 && choice.message["content"].is_null()) choice.message["content"] = "";
  if (form_.streams) send_delta(choice, ToolJson::object());
}

void CompletionWriter::finish(const Usage& usage) {
  ToolJson last = envelope({});
  for (Choice& choice : choices_) {
    if (!form_.streams) last["choices"].push_back(described(choice, choice.message));
  }
  last["usage"] = {{"prompt_tokens", usage.prompt_tokens},
                   {"completion_tokens", usage.answer_tokens},
                   {"total_tokens", usage.prompt_tokens + usage.answer_tokens},
                   {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
                   {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
  channel_.send(!form_.streams ? json_text(last) : (form_.streams_usage ? event(last) : "") + "data: [DONE]\n\n");
}

std::string CompletionWriter::failure_event(const ApiError& error) {
  return event({{"type", "error"}, {"error", ToolJson::parse(error.json())}});
}

}  // namespace gloam::server
