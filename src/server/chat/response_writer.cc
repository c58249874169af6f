#include "server/chat/response_writer.h"

#include <ctime>

namespace gloam::server {
namespace {

constexpr std::string_view kReasoning = "reasoning_text";
constexpr std::string_view kText = "output_text";

}  // namespace

ResponseObjectWriter::ResponseObjectWriter(const ToolJson& echoed, std::map<std::string, ToolOrigin> tools,
                                           bool streams, const Served& served)
    : tools_(std::move(tools)),
      streams_(streams),
      channel_(served.channel),
      head_({{"id", new_id("resp_")},
             {"object", "response"},
             {"created_at", std::time(nullptr)},
             {"status", "in_progress"},
             {"model", served.name},
             {"output", ToolJson::array()},
             {"error", nullptr},
             {"incomplete_details", nullptr},
             {"usage", nullptr}}) {
  head_.update(echoed);
  send("created", {{"response", head_}});
  send("in_progress", {{"response", head_}});
}

AnswerSink ResponseObjectWriter::sink(Index /*choice*/) {
  return {{[this](std::string_view text) { add_text(kReasoning, text); },
           [this](std::string_view text) { add_text(kText, text); }, [this](const ToolCall& call) { add_call(call); }}};
}

ToolJson ResponseObjectWriter::text_part() const {
  ToolJson part = {{"type", open_kind_}, {"text", text_}};
  if (open_kind_ == kText) part["annotations"] = ToolJson::array();
  return part;
}

void ResponseObjectWriter::add_text(std::string_view kind, std::string_view text) {
  if (open_kind_ != kind) {
    close_text("completed");
    open_kind_ = kind;
    open_item(kind == kText ? ToolJson{{"id", new_id("msg_")},
                                       {"type", "message"},
                                       {"role", "assistant"},
                                       {"content", ToolJson::array()}}
                            : ToolJson{{"id", new_id("rs_")},
                                       {"type", "reasoning"},
                                       {"summary", ToolJson::array()},
                                       {"content", ToolJson::array()}});
    send_about_item("content_part.added", {{"content_index", 0}, {"part", text_part()}});
  }
  text_ += text;
  send_about_item(open_kind_ + ".delta", {{"content_index", 0}, {"delta", text}, {"logprobs", ToolJson::array()}});
}

void ResponseObjectWriter::close_text(const char* status) {
  if (open_kind_.empty()) return;
  send_about_item(open_kind_ + ".done", {{"content_index", 0}, {"text", text_}, {"logprobs", ToolJson::array()}});
  send_about_item("content_part.done", {{"content_index", 0}, {"part", text_part()}});
  output_.back()["content"].push_back(text_part());
  close_item(status);
  open_kind_.clear();
  text_.clear();
}

void ResponseObjectWriter::add_call(const ToolCall& call) {
  close_text("completed");
  const ToolOrigin tool = tools_.contains(call.name) ? tools_.at(call.name) : ToolOrigin{call.name};
  const char* key = tool.is_custom ? "input" : "arguments";
  const std::string type = tool.is_custom ? "custom_tool_call" : "function_call";
  ToolJson item = {{"id", new_id(tool.is_custom ? "ctc_" : "fc_")},
                   {"type", type},
                   {"call_id", new_id("call_")},
                   {"name", tool.name},
                   {key, ""}};
  if (!tool.group.empty()) item["namespace"] = tool.group;
  open_item(std::move(item));
  const ToolJson input = member(ToolJson::parse(call.arguments), "input");
  const std::string text = tool.is_custom && input.is_string() ? input.get<std::string>() : call.arguments;
  output_.back()[key] = text;
  send_about_item(fmt::format("{}_{}.delta", type, key), {{"delta", text}});
  send_about_item(fmt::format("{}_{}.done", type, key), {{"name", tool.name}, {key, text}});
  close_item("completed");
}

void ResponseObjectWriter::open_item(ToolJson item) {
  item["status"] = "in_progress";
  output_.push_back(std::move(item));
  send("output_item.added", {{"output_index", output_.size() - 1}, {"item", output_.back()}});
}

void ResponseObjectWriter::close_item(const char* status) {
  output_.back()["status"] = status;
  send("output_item.done", {{"output_index", output_.size() - 1}, {"item", output_.back()}});
}

void ResponseObjectWriter::end_choice(Index /*choice*/, const Ending& ending) {
  is_whole_ = ending.is_whole;
  close_text(is_whole_ ? "completed" : "incomplete");
}

void ResponseObjectWriter::finish(const Usage& usage) {
  const char* status = is_whole_ ? "completed" : "incomplete";
  ToolJson response = head_;
  response["status"] = status;
  response["output"] = output_;
  if (!is_whole_) response["incomplete_details"] = {{"reason", "max_output_tokens"}};
  response["usage"] = {{"input_tokens", usage.prompt_tokens},
                       {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
                       {"output_tokens", usage.answer_tokens},
                       {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
                       {"total_tokens", usage.prompt_tokens + usage.answer_tokens}};
  streams_ ? send(status, {{"response", response}}) : channel_.send(json_text(response));
}

std::string ResponseObjectWriter::failure_event(const ApiError& error) {
  ToolJson response = head_;
  response["status"] = "failed";
  response["error"] = {{"code", error.status >= 500 ? "server_error" : "invalid_prompt"}, {"message", error.what()}};
  const std::scoped_lock guard(numbering_);
  return numbered("failed", {{"response", response}});
}

void ResponseObjectWriter::send_about_item(const std::string& type, ToolJson members) {
  members.update({{"item_id", output_.back()["id"]}, {"output_index", output_.size() - 1}});
  send(type, members);
}

void ResponseObjectWriter::send(const std::string& type, const ToolJson& members) {
  const std::scoped_lock guard(numbering_);
  if (streams_) channel_.send(numbered(type, members));
}

std::string ResponseObjectWriter::numbered(const std::string& type, const ToolJson& members) {
  ToolJson data = {{"type", "response." + type}, {"sequence_number", events_++}};
  data.update(members);
  return named_event(data);
}

}  // namespace gloam::server
