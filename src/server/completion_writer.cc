#include "server/completion_writer.h"

#include <algorithm>
#include <ctime>
#include <random>

#include "server/job_handle.h"

namespace gloam::server {
namespace {

std::string new_id(std::string_view kind) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", kind, random(), random(), random());
}

Index characters_in(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

CompletionWriter::CompletionWriter(const CompletionRequest& request, const std::string& model_name,
                                   const Tokenizer& tokenizer, Channel& channel)
    : request_(request),
      tokenizer_(tokenizer),
      channel_(channel),
      head_({{"id", new_id(request.is_chat ? "chatcmpl-" : "cmpl-")},
             {"object", !request.is_chat  ? "text_completion"
                        : request.streams ? "chat.completion.chunk"
                                          : "chat.completion"},
             {"created", std::time(nullptr)},
             {"model", model_name}}) {
  for (const TokenId token : request.prompt) characters_ += characters_in(tokenizer.bytes_of(token));
  if (request.streams && request.is_chat)
    channel.send(event(envelope({choice({{"role", "assistant"}, {"content", ""}}, nullptr)})));
}

AnswerSink CompletionWriter::sink() {
  return {
      {[this](std::string_view text) { add_text("reasoning_content", text); },
       [this](std::string_view text) { add_text("content", text); }, [this](const ToolCall& call) { add_call(call); }},
      [this](std::span<const TokenOdds> logprobs) { add_logprobs(logprobs); }};
}

void CompletionWriter::add_text(const char* key, std::string_view text) {
  if (request_.streams) return channel_.send(event(envelope({choice({{key, text}}, nullptr)})));
  if (!message_[key].is_string()) message_[key] = "";
  message_[key].get_ref<std::string&>() += text;
}

void CompletionWriter::add_call(const ToolCall& call) {
  ToolJson entry = {{"id", new_id("call_")},
                    {"type", "function"},
                    {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
  const Index index = calls_++;
  if (!request_.streams) return message_["tool_calls"].push_back(entry);
  entry["index"] = index;
  channel_.send(event(envelope({choice({{"tool_calls", ToolJson::array({entry})}}, nullptr)})));
}

void CompletionWriter::add_logprobs(std::span<const TokenOdds> logprobs) {
  const auto describe = [&](TokenOdds one) {
    const std::string_view bytes = tokenizer_.bytes_of(one.token);
    return ToolJson{{"token", repair_utf8(bytes)},
                    {"logprob", one.log_probability},
                    {"bytes", std::vector<std::uint8_t>(bytes.begin(), bytes.end())}};
  };
  ToolJson chosen = describe(logprobs.front());
  if (request_.is_chat) {
    chosen["top_logprobs"] = ToolJson::array();
    for (const TokenOdds other : logprobs.subspan(1)) chosen["top_logprobs"].push_back(describe(other));
    return logprobs_["content"].push_back(chosen);
  }
  ToolJson likeliest = ToolJson::object();
  for (const TokenOdds other : logprobs)
    likeliest.emplace(repair_utf8(tokenizer_.bytes_of(other.token)), other.log_probability);
  logprobs_["tokens"].push_back(chosen["token"]);
  logprobs_["token_logprobs"].push_back(chosen["logprob"]);
  logprobs_["top_logprobs"].push_back(likeliest);
  logprobs_["text_offset"].push_back(characters_);
  characters_ += characters_in(tokenizer_.bytes_of(logprobs.front().token));
}

ToolJson CompletionWriter::choice(const ToolJson& said, const ToolJson& finish_reason) {
  const char* key = !request_.is_chat ? "text" : request_.streams ? "delta" : "message";
  return {{"index", 0},
          {key, request_.is_chat ? said : ToolJson(said.value("content", ""))},
          {"logprobs", std::exchange(logprobs_, nullptr)},
          {"finish_reason", finish_reason}};
}

ToolJson CompletionWriter::envelope(std::vector<ToolJson> choices) const {
  ToolJson whole = head_;
  whole["choices"] = std::move(choices);
  if (request_.streams_usage) whole["usage"] = nullptr;
  return whole;
}

void CompletionWriter::finish(const Generation& generation, bool is_whole) {
  const char* reason = !is_whole ? "length" : calls_ > 0 ? "tool_calls" : "stop";
  if (request_.streams) channel_.send(event(envelope({choice(ToolJson::object(), reason)})));
  if (calls_ == 0 && message_["content"].is_null()) message_["content"] = "";
  ToolJson last = request_.streams ? envelope({}) : envelope({choice(message_, reason)});
  last["usage"] = {{"prompt_tokens", request_.prompt.size()},
                   {"completion_tokens", generation.tokens.size()},
                   {"total_tokens", request_.prompt.size() + generation.tokens.size()},
                   {"prompt_tokens_details", {{"cached_tokens", generation.reused}}}};
  channel_.send(!request_.streams ? json_text(last) : (request_.streams_usage ? event(last) : "") + "data: [DONE]\n\n");
  channel_.close();
}

}  // namespace gloam::server
