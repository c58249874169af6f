// An answer as OpenAI's response object, or as its events.
#pragma once

#include <mutex>

#include "server/chat/exchange.h"

namespace gloam::server {

// What the client calls one of the model's functions.
struct ToolOrigin {
  std::string name;
  std::string group;
  bool is_custom = false;  // It takes free text.
};

class ResponseObjectWriter : public ReplyWriter {
 public:
  // `echoed` has the request's members that the response repeats.
  ResponseObjectWriter(const ToolJson& echoed, std::map<std::string, ToolOrigin> tools, bool streams,
                       const Served& served);

  AnswerSink sink(Index choice) override;
  void end_choice(Index choice, const Ending& ending) override;
  void finish(const Usage& usage) override;
  void keep_alive() override { send("in_progress", {{"response", head_}}); }
  std::string failure_event(const ApiError& error) override;

 private:
  // `kind` is reasoning_text or output_text.
  void add_text(std::string_view kind, std::string_view text);
  void add_call(const ToolCall& call);
  void open_item(ToolJson item);
  void close_item(const char* status);
  void close_text(const char* status);
  ToolJson text_part() const;
  void send_about_item(const std::string& type, ToolJson members);
  void send(const std::string& type, const ToolJson& members);
  std::string numbered(const std::string& type, const ToolJson& members);

  std::map<std::string, ToolOrigin> tools_;
  bool streams_;
  Channel& channel_;
  ToolJson head_;  // The response before it has any output. It never changes.
  ToolJson output_ = ToolJson::array();
  std::string open_kind_;  // Empty unless the last item is a text that may go on.
  std::string text_;
  bool is_whole_ = true;

  std::mutex numbering_;
  Index events_ = 0;
};

}  // namespace gloam::server
