// One answer of a Realtime session. Its first clause is spoken while the rest is being written.
#pragma once

#include "audio/ffmpeg/rate_converter.h"
#include "server/realtime/items.h"
#include "server/realtime/session_settings.h"

namespace gloam::server {

struct ResponseScope {
  std::optional<Items> input;  // What the model sees in place of the conversation.
  bool joins = true;           // Whether its items go into the conversation.
  ToolJson metadata;
};

class RealtimeResponse {
 public:
  // The conversation must outlive it. Nothing is asked of the model until advance().
  RealtimeResponse(Services& services, SessionSettings settings, Items& conversation, ResponseScope scope, Emit emit);

  // Sends whatever is ready. False once the response is done.
  bool advance();
  void cancel(const char* reason) { finish("cancelled", {{"reason", reason}}); }

  const std::string& id() const { return id_; }
  bool has_begun() const { return has_asked_; }
  bool writes(const std::string& item_id) const { return message_ && message_->id == item_id; }

 private:
  void ask_model();
  void read_model();
  void speak();
  void add_text(const std::string& text);
  void emit_of_message(const std::string& type, ToolJson fields = ToolJson::object());
  void begin_item(const Item& item);
  void end_item(const Item& item);
  void finish(const std::string& status, ToolJson details);
  ToolJson shown(const std::string& status) const;

  Services& services_;
  SessionSettings settings_;
  Items& conversation_;
  ResponseScope scope_;
  Emit emit_;
  std::string id_ = new_id("resp_");

  bool has_asked_ = false;
  std::optional<JobHandle> writing_;
  ToolJson ending_;  // What the model's last line said.
  std::string unspoken_;
  std::optional<JobHandle> speaking_;
  RateConverter converter_;
  Index samples_sent_ = 0;

  std::unique_ptr<Item> message_;  // Null until there is text.
  std::vector<Item> calls_;
  ToolJson output_ = ToolJson::array();
};

}  // namespace gloam::server
