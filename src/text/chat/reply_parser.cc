#include "text/chat/reply_parser.h"

#include <algorithm>
#include <utility>

#include "text/chat/call_reader.h"

namespace gloam {
namespace {

using Reasoning = ReplyShape::Reasoning;

// An argument may quote the mark that closes a call, so a call that does not parse there is given some more chances.
constexpr int kMostFailedClosings = 8;
constexpr std::size_t kNone = std::string::npos;

}  // namespace

ReplyParser::ReplyParser(const ReplySyntax& syntax, const ReplyShape& shape, ReplySink sink)
    : syntax_(syntax),
      shape_(shape),
      tools_(parse_tools(shape.tools)),
      sink_(std::move(sink)),
      place_(shape.reasoning == Reasoning::kHasBegun ? Place::kReasoning : Place::kStart),
      skips_space_(shape.may_call || shape.reasoning != Reasoning::kNone || shape.skips_space) {
  message_.reasoning.emplace();
}

void ReplyParser::add_text(std::string_view bytes) {
  held_ += stream_.add(bytes);
  read();
}

void ReplyParser::add_tag(std::size_t index) {
  held_ += stream_.finish() + tag_byte(index);
  read();
}

void ReplyParser::finish() {
  held_ += stream_.finish();
  is_finished_ = true;
  read();
}

void ReplyParser::read() {
  constexpr std::array kReaders = {&ReplyParser::read_start, &ReplyParser::read_reasoning, &ReplyParser::read_content,
                                   &ReplyParser::read_call_text};
  while ((this->*kReaders.at(static_cast<std::size_t>(place_)))()) continue;
}

bool ReplyParser::read_start() {
  if (skips_space_) held_.erase(0, held_.find_first_not_of(" \t\r\n"));
  bool may_yet_start = held_.empty();
  const auto starts = [&](const std::string& mark) {
    may_yet_start |= mark.starts_with(held_);
    return held_.starts_with(mark);
  };
  if (shape_.reasoning == Reasoning::kMayBegin && starts(syntax_.think)) {
    held_.erase(0, syntax_.think.size());
    return place_ = Place::kReasoning, true;
  }
  const CallSyntax& calls = syntax_.calls;
  const auto is_called = [&](const ToolJson& tool) {
    const std::string named = calls.before_name + function_of(tool)["name"].get<std::string>();
    return starts(named + calls.after_name[0]) || starts(named + " \n");
  };
  if (shape_.may_call && calls.opening.empty() && std::ranges::any_of(tools_, is_called))
    return place_ = Place::kCall, true;
  if (may_yet_start && !is_finished_) return false;
  return place_ = Place::kContent, true;
}

bool ReplyParser::read_reasoning() {
  if (!pass_until(syntax_.end_think, &ReplyParser::add_reasoning)) return false;
  shape_.reasoning = Reasoning::kNone;
  return place_ = Place::kStart, true;
}

bool ReplyParser::read_content() {
  const CallSyntax& calls = syntax_.calls;
  shape_.reasoning = Reasoning::kNone;
  if (!pass_until(!shape_.may_call        ? ""
                  : calls.opening.empty() ? calls.between_calls
                                          : calls.opening,
                  &ReplyParser::add_content))
    return false;
  return place_ = calls.opening.empty() ? Place::kStart : Place::kCall, true;
}

bool ReplyParser::read_call_text() {
  const CallSyntax& calls = syntax_.calls;
  const std::string& mark = calls.closing.empty() ? calls.between_calls : calls.closing;
  std::size_t end = kNone;
  while (!mark.empty() && failed_closings_ < kMostFailedClosings && (end = held_.find(mark, searched_)) != kNone) {
    if (close_call(end)) return held_.erase(0, mark.size()), true;
    searched_ = end + 1;
    ++failed_closings_;
  }
  if (failed_closings_ < kMostFailedClosings) {
    searched_ = std::max(searched_, held_.size() - std::min(held_.size(), mark.size()));
    if (!is_finished_) return false;
    if (calls.closing.empty() && close_call(held_.size())) return true;
  }
  const std::size_t given_up = failed_closings_ < kMostFailedClosings ? held_.size() : end + mark.size();
  add_content(calls.opening + held_.substr(0, given_up));
  held_.erase(0, given_up);
  searched_ = failed_closings_ = 0;
  return place_ = Place::kContent, true;
}

// A malformed call does not spoil one that follows it.
bool ReplyParser::close_call(std::size_t end) {
  const CallSyntax& calls = syntax_.calls;
  const std::string_view text = std::string_view(held_).substr(0, end);
  std::optional<ToolCall> call = read_call(text, calls, tools_);
  if (const std::size_t again = text.rfind(calls.opening); !call && !calls.opening.empty() && again != kNone) {
    call = read_call(text.substr(again + calls.opening.size()), calls, tools_);
    if (call) add_content(calls.opening + std::string(text.substr(0, again)));
  }
  if (!call) return false;
  held_.erase(0, end);
  searched_ = failed_closings_ = 0;
  place_ = Place::kStart;
  skips_space_ = true;
  sink_.on_tool_call(message_.tool_calls.emplace_back(std::move(*call)));
  return true;
}

bool ReplyParser::pass_until(std::string_view mark, void (ReplyParser::*hand_on)(std::string_view)) {
  const std::size_t found = mark.empty() ? kNone : held_.find(mark);
  std::size_t kept = found != kNone ? held_.size() - found : is_finished_ ? 0 : std::min(held_.size(), mark.size());
  while (found == kNone && kept > 0 && !held_.ends_with(mark.substr(0, kept))) --kept;
  (this->*hand_on)(std::string_view(held_).substr(0, held_.size() - kept));
  held_.erase(0, held_.size() - kept + (found != kNone ? mark.size() : 0));
  return found != kNone;
}

void ReplyParser::add_reasoning(std::string_view text) {
  std::string spelled(text);
  if (syntax_.think.size() == 1) std::erase(spelled, syntax_.think[0]);  // Some models say it again.
  spelled = spell_tags(spelled);
  if (message_.reasoning == "") spelled.erase(0, spelled.find_first_not_of('\n'));
  if (spelled.empty()) return;
  if (message_.reasoning) *message_.reasoning += spelled;
  sink_.on_reasoning(spelled);
}

void ReplyParser::add_content(std::string_view text) {
  const std::string spelled = spell_tags(text);
  const std::string_view shown =
      std::string_view(spelled).substr(skips_space_ ? trim(spelled).data() - spelled.data() : 0);
  if (shown.empty()) return;
  skips_space_ = false;
  message_.content += shown;
  sink_.on_content(shown);
}

}  // namespace gloam
