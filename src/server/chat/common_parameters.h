// What the chat protocols have in common.
#pragma once

#include "server/chat/exchange.h"

namespace gloam::server {

// After the table of options: Anthropic's stop strings, and the parameters of other servers that clients pass on.
void read_sampling(Parameters& given, CompletionOptions& options);

// From any of the ways in which clients ask for more or less reasoning.
void read_reasoning(Parameters& given, ChatSettings& settings);

// `type` is text, json_object or json_schema. The last has its `schema` and `strict` in `details`.
void read_format(const Json& type, const ToolJson& details, ChatOptions& options);

// A tool in the form that templates expect, with those members of `function` that a model should see.
ToolJson function_tool(const std::string& name, const ToolJson& function, const ToolJson& parameters);

// A string, or parts. Of parts that a text model cannot take, those that the user sent are refused. Those that a tool
// returned become a note, since the client would send them again with every later request.
std::string text_of(const Json& content, std::string_view joint, bool is_from_tool, Watcher& watcher);

// Templates have no ids, so each run of results is put in the order of its calls.
class History {
 public:
  void add(Message message) { entries_.push_back({std::move(message)}); }
  // The assistant's turn that is under way, which is begun if there is none.
  Message& answer();
  void add_call(const std::string& id, ToolCall call);
  void add_result(const std::string& id, std::string text);

  ChatRequest assemble(const Served& served, ChatOptions options, const Json& source) const;

 private:
  struct Entry {
    Message message;
    std::size_t place = 0;  // Of a result's call.
  };

  std::vector<Entry> entries_;
  std::map<std::string, std::size_t> places_;
  std::size_t calls_ = 0;
};

}  // namespace gloam::server
