#include "server/chat/message_writer.h"

namespace gloam::server {
namespace {

// Clients require one, and send it back. Nothing checks it.
constexpr const char* kSignature = "unsigned";

ToolJson usage_of(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.answer_tokens}};
}

}  // namespace

ToolJson message_error(const ApiError& error) {
  static const std::map<int, const char*> kTypes = {
      {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"}, {413, "request_too_large"},
      {429, "rate_limit_error"},     {500, "api_error"},        {503, "overloaded_error"}};
  const char* type = kTypes.contains(error.status) ? kTypes.at(error.status) : "invalid_request_error";
  return {{"type", "error"}, {"error", {{"type", type}, {"message", error.what()}}}};
}

MessageWriter::MessageWriter(Index prompt_tokens, bool streams, const Served& served)
    : streams_(streams),
      channel_(served.channel),
      message_({{"id", new_id("msg_")},
                {"type", "message"},
                {"role", "assistant"},
                {"model", served.name},
                {"content", ToolJson::array()},
                {"stop_reason", nullptr},
                {"stop_sequence", nullptr},
                {"usage", usage_of({prompt_tokens})}}) {
  send({{"type", "message_start"}, {"message", message_}});
}

AnswerSink MessageWriter::sink(Index /*choice*/) {
  return {{[this](std::string_view text) { add_text("thinking", text); },
           [this](std::string_view text) { add_text("text", text); },
           [this](const ToolCall& call) { add_call(call); }}};
}

void MessageWriter::add_text(const std::string& kind, std::string_view text) {
  if (open_kind_ != kind)
    open_block(kind == "text" ? ToolJson{{"type", kind}, {kind, ""}}
                              : ToolJson{{"type", kind}, {kind, ""}, {"signature", ""}});
  message_["content"].back()[kind].get_ref<std::string&>() += text;
  send_delta({{"type", kind + "_delta"}, {kind, text}});
}

void MessageWriter::add_call(const ToolCall& call) {
  has_calls_ = true;
  open_block({{"type", "tool_use"}, {"id", new_id("toolu_")}, {"name", call.name}, {"input", ToolJson::object()}});
  message_["content"].back()["input"] = ToolJson::parse(call.arguments);
  send_delta({{"type", "input_json_delta"}, {"partial_json", call.arguments}});
  close_block();
}

void MessageWriter::open_block(ToolJson block) {
  close_block();
  open_kind_ = block["type"];
  send({{"type", "content_block_start"}, {"index", message_["content"].size()}, {"content_block", block}});
  message_["content"].push_back(std::move(block));
}

void MessageWriter::close_block() {
  if (open_kind_.empty()) return;
  if (std::exchange(open_kind_, "") == "thinking") {
    message_["content"].back()["signature"] = kSignature;
    send_delta({{"type", "signature_delta"}, {"signature", kSignature}});
  }
  send({{"type", "content_block_stop"}, {"index", message_["content"].size() - 1}});
}

void MessageWriter::send_delta(const ToolJson& delta) {
  send({{"type", "content_block_delta"}, {"index", message_["content"].size() - 1}, {"delta", delta}});
}

void MessageWriter::end_choice(Index /*choice*/, const Ending& ending) {
  close_block();
  message_["stop_reason"] = !ending.is_whole      ? "max_tokens"
                            : has_calls_          ? "tool_use"
                            : ending.stop.empty() ? "end_turn"
                                                  : "stop_sequence";
  if (message_["stop_reason"] == "stop_sequence") message_["stop_sequence"] = ending.stop;
}

void MessageWriter::finish(const Usage& usage) {
  message_["usage"] = usage_of(usage);
  if (!streams_) return channel_.send(json_text(message_));
  send({{"type", "message_delta"},
        {"delta", {{"stop_reason", message_["stop_reason"]}, {"stop_sequence", message_["stop_sequence"]}}},
        {"usage", message_["usage"]}});
  send({{"type", "message_stop"}});
}

}  // namespace gloam::server
