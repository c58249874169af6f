#include <algorithm>

#include "capi/model.h"
#include "text/unicode.h"

namespace gloam::capi {
namespace {

Message read_message(const gloam_message& given) {
  Message message{required(given.role, "a message's role"), text_or_empty(given.content)};
  if (std::ranges::count(std::array{"system", "user", "assistant", "tool"}, message.role) == 0)
    fail<UsageError>("there is no role {:?}; give system, user, assistant or tool", message.role);
  expect_utf8(message.content, "a message");
  if (given.reasoning != nullptr) message.reasoning = given.reasoning;
  for (const gloam_tool_call& call : read_structs(given.tool_calls, given.tool_call_count, "a tool call"))
    message.tool_calls.push_back(
        {required(call.name, "a tool call's name"), call.arguments != nullptr ? call.arguments : "{}"});
  return message;
}

ChatOptions read_options(const gloam_chat_options& given) {
  ChatOptions options;
  Fields fields;
  fields.add("max_tokens", given.max_tokens);
  fields.add("temperature", given.temperature);
  fields.add("top_k", given.top_k);
  fields.add("top_p", given.top_p);
  fields.add("seed", given.seed);
  fields.add("reasoning_effort", given.reasoning_effort);
  fields.add("tools", given.tools);
  fields.add_each("stop", given.stops, given.stop_count, "a stop string");
  fields.set(options_of(options), given.named, given.named_count);
  return options;
}

ReplySink sink_of(ApiCall& call) {
  const auto teller = [&call](auto callback) {
    return [&call, callback](std::string_view text) {
      if (!text.empty()) call.tell(callback, std::string(text).c_str(), text.size());
    };
  };
  const auto on_tool_call = [&call](const ToolCall& made) {
    const gloam_tool_call told{sizeof told, made.name.c_str(), made.arguments.c_str()};
    call.tell(&gloam_callbacks::on_tool_call, &told);
  };
  return {teller(&gloam_callbacks::on_reasoning), teller(&gloam_callbacks::on_text), on_tool_call};
}

void chat(LoadedChatter& loaded, const std::vector<gloam_message>& given, const ChatOptions& options, ApiCall& call) {
  if (given.empty()) fail<UsageError>("there are no messages");
  std::vector<Message> messages;
  messages.reserve(given.size());
  for (const gloam_message& message : given) messages.push_back(read_message(message));
  Message said;
  const TurnReport report = loaded.chatter.reply(messages, options, sink_of(call), said, call);
  call.end({.prompt_tokens = report.prompt_tokens,
            .reused_tokens = report.reused_tokens,
            .answer_tokens = report.answer_tokens,
            .is_cut_off = report.is_whole ? 0 : 1});
}

}  // namespace
}  // namespace gloam::capi

using namespace gloam::capi;

gloam_status gloam_chat(gloam_model* model, const gloam_message* messages, size_t message_count,
                        const gloam_chat_options* options, const gloam_callbacks* callbacks) {
  return use<LoadedChatter>(model, callbacks, [&](LoadedChatter& loaded, ApiCall& call) {
    chat(loaded, read_structs(messages, message_count, "a message"), read_options(read_struct(options, "the options")),
         call);
  });
}
