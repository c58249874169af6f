// The bodies of /v1/chat/completions and /v1/completions.
#pragma once

#include "tasks/chat/request.h"

namespace gloam::server {

struct CompletionRequest : ChatRequest {
  bool is_chat = false;
  bool streams = false;
  bool streams_usage = false;
};

// Each throws unless the prompt leaves room in `context`.
CompletionRequest read_chat_request(std::string_view body, const ChatModel& model, Index context, Watcher& watcher);
CompletionRequest read_text_request(std::string_view body, const ChatModel& model, Index context);

}  // namespace gloam::server
