#include "text/reply_parser.h"

#include <utility>

#include "text/tools.h"

namespace gloam {

ReplyParser::ReplyParser(bool starts_in_reasoning, std::string tools, ReplySink sink)
    : tools_(std::move(tools)),
      sink_(std::move(sink)),
      place_(starts_in_reasoning ? Place::kReasoning : Place::kContent),
      skips_space_(starts_in_reasoning) {
  message_.reasoning.emplace();
}

void ReplyParser::add_text(std::string_view bytes) { take(stream_.add(bytes)); }

void ReplyParser::take(const std::string& text) {
  if (text.empty()) return;
  if ((place_ == Place::kAfterKey || place_ == Place::kAfterValue) && !trim(text).empty()) abandon_call();
  if (place_ == Place::kReasoning) {
    if (message_.reasoning) *message_.reasoning += text;
    sink_.on_reasoning(text);
  } else if (place_ == Place::kContent) {
    const std::string_view shown = std::string_view(text).substr(skips_space_ ? trim(text).data() - text.data() : 0);
    if (shown.empty()) return;
    skips_space_ = false;
    message_.content += shown;
    sink_.on_content(shown);
  } else {
    call_text_ += text;
    if (place_ != Place::kAfterKey && place_ != Place::kAfterValue) call_parts_.back() += text;
  }
}

void ReplyParser::add_tag(std::string_view tag) {
  take(stream_.finish());
  const auto moves = [&](Place from, std::string_view by, Place to) {
    if (place_ != from || tag != by) return false;
    place_ = to;
    return true;
  };
  if (moves(Place::kReasoning, "</think>", Place::kContent) || moves(Place::kReasoning, "<think>", Place::kReasoning))
    return;
  if (moves(Place::kContent, "<tool_call>", Place::kName) || moves(Place::kName, "<arg_key>", Place::kKey) ||
      moves(Place::kAfterValue, "<arg_key>", Place::kKey) || moves(Place::kAfterKey, "<arg_value>", Place::kValue)) {
    call_parts_.emplace_back();
    call_text_ += tag;
  } else if (moves(Place::kKey, "</arg_key>", Place::kAfterKey) ||
             moves(Place::kValue, "</arg_value>", Place::kAfterValue)) {
    call_text_ += tag;
  } else if (tag == "</tool_call>" && (place_ == Place::kName || place_ == Place::kAfterValue) &&
             !trim(call_parts_[0]).empty()) {
    close_call();
  } else {
    if (place_ != Place::kReasoning && place_ != Place::kValue) abandon_call();
    take(std::string(tag));
  }
}

void ReplyParser::finish() {
  take(stream_.finish());
  abandon_call();
}

void ReplyParser::close_call() {
  const ToolJson tools = parse_tools(tools_);
  const std::string name(trim(call_parts_[0]));
  ToolJson arguments = ToolJson::object();
  for (std::size_t i = 1; i < call_parts_.size(); i += 2) {
    const std::string key(trim(call_parts_[i]));
    arguments[key] = typed_argument(tools, name, key, call_parts_[i + 1]);
  }
  call_text_.clear();
  abandon_call();
  skips_space_ = true;
  sink_.on_tool_call(message_.tool_calls.emplace_back(name, spaced_json(arguments)));
}

void ReplyParser::abandon_call() {
  place_ = Place::kContent;
  call_parts_.clear();
  take(std::exchange(call_text_, ""));
}

}  // namespace gloam
