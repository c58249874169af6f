#include <algorithm>

#include "capi/model.h"

namespace gloam::capi {
namespace {

constexpr double kMostTokens = std::numeric_limits<int>::max();

Message read_message(const gloam_message& given, const ChatFormat& format) {
  Message message{required(given.role, "a message's role"), text_or_empty(given.content)};
  if (std::ranges::count(std::array{"system", "user", "assistant", "tool"}, message.role) == 0)
    fail<UsageError>("there is no role {:?}; give system, user, assistant or tool", message.role);
  expect_utf8(message.content, "a message");
  if (given.reasoning != nullptr) message.reasoning = given.reasoning;
  for (const gloam_tool_call& call : read_structs(given.tool_calls, given.tool_call_count, "a tool call"))
    message.tool_calls.push_back(
        {required(call.name, "a tool call's name"), call.arguments != nullptr ? call.arguments : "{}"});
  if (!format.reasons_and_calls && (message.role == "tool" || !message.tool_calls.empty()))
    fail<UsageError>("a message is about tools, which the chat format {} lacks", format.name);
  return message;
}

ReplyOptions read_options(const gloam_chat_options& given) {
  ReplyOptions options{.settings = {.tools = text_or_empty(given.tools)},
                       .stops = read_texts(given.stops, given.stop_count, "a stop string")};
  if (given.max_tokens != 0) options.max_tokens = within(given.max_tokens, 1, kMostTokens, "max_tokens");
  if (given.temperature != nullptr) options.sampling.temperature = within(*given.temperature, 0, 100, "temperature");
  if (given.top_k != nullptr) options.sampling.top_k = within(*given.top_k, 0, kMostTokens, "top_k");
  if (given.top_p != nullptr) options.sampling.top_p = within(*given.top_p, 0, 1, "top_p");
  if (given.seed != nullptr) options.sampling.seed = *given.seed;
  if (given.reasoning_effort != nullptr) options.settings.effort = effort_named(given.reasoning_effort);
  return options;
}

ReplySink sink_of(Call& call) {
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

void chat(LoadedChatter& loaded, const std::vector<gloam_message>& given, const ReplyOptions& options, Call& call) {
  if (given.empty()) fail<UsageError>("there are no messages");
  std::vector<Message> messages;
  messages.reserve(given.size());
  for (const gloam_message& message : given) messages.push_back(read_message(message, loaded.chat.format()));
  loaded.chat.check(options.settings, call);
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
  return use<LoadedChatter>(model, callbacks, [&](LoadedChatter& loaded, Call& call) {
    chat(loaded, read_structs(messages, message_count, "a message"), read_options(read_struct(options, "the options")),
         call);
  });
}
