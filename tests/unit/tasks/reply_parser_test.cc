#include "text/chat/reply_parser.h"

#include <random>

#include "core/support.h"

namespace gloam {
namespace {

constexpr const char* kTools = R"([{"type": "function", "function": {"name": "f", "parameters": {
  "$defs": {"Code": {"enum": ["007", "8"]}},
  "properties": {"text": {"type": "string"}, "count": {"type": "integer"}, "list": {"type": "array"},
                 "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "code": {"$ref": "#/$defs/Code"}}}}}])";

const CallSyntax& syntax_named(std::string_view name) {
  return *std::ranges::find(call_syntaxes(), name, &CallSyntax::name);
}

// Tags that are tokens stand between bars. The rest is fed in pieces of random length.
Message parse(std::string_view reply, unsigned seed = 0, std::string_view syntax_name = "GLM-4.7",
              ReplyShape::Reasoning reasoning = ReplyShape::Reasoning::kHasBegun) {
  std::string streamed;
  const auto collect = [&](std::string_view text) { streamed += repair_utf8(text); };
  std::array<bool, kReplyTags.size()> has_token{};
  has_token.fill(reply.find('|') != std::string_view::npos);
  const ReplySyntax syntax(syntax_named(syntax_name), /*reasons=*/true, has_token);
  ReplyParser parser(syntax, {.reasoning = reasoning, .may_call = true, .tools = kTools}, {collect, collect});
  std::mt19937 random(seed);
  for (bool is_tag = false; !reply.empty(); is_tag = !is_tag) {
    std::string_view part = reply.substr(0, reply.find('|'));
    reply.remove_prefix(std::min(reply.size(), part.size() + 1));
    if (is_tag) parser.add_tag(std::ranges::find(kReplyTags, part) - kReplyTags.begin());
    for (std::size_t size = 0; !is_tag && !part.empty(); part.remove_prefix(size)) {
      size = 1 + random() % part.size();
      parser.add_text(part.substr(0, size));
    }
  }
  parser.finish();
  EXPECT_EQ(streamed, parser.message().reasoning.value_or("") + parser.message().content);
  return parser.message();
}

std::string arguments_for(std::string_view key, std::string_view value) {
  return parse(
             fmt::format("|</think>||<tool_call>|f|<arg_key>|{}|</arg_key>||<arg_value>|{}|</arg_value>||</tool_call>|",
                         key, value))
      .tool_calls.at(0)
      .arguments;
}

TEST(ReplyParser, TheSplitOfTheTextChangesNothing) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    const Message message = parse(
        "想 </think> \xE5|</think>| \u3000\n天 气 |<tool_call>|f\n|<arg_key>|text|</arg_key>|\n|<arg_value>| é "
        "|<think>||</arg_value>|\n|</tool_call>|"
        "\n|<tool_call>|g|</tool_call>||<tool_call>|h|<arg_key>|k|</arg_key>| oops",
        seed);
    EXPECT_EQ(message.reasoning, "想 </think> \uFFFD");
    EXPECT_THAT(message.tool_calls,
                testing::ElementsAre(ToolCall{"f", R"({"text": " é <think>"})"}, ToolCall{"g", "{}"}));
    EXPECT_EQ(message.content, "天 气 <tool_call>h<arg_key>k</arg_key> oops");
  }
}

TEST(ReplyParser, TheSchemaTypesTheValues) {
  EXPECT_EQ(arguments_for("text", "7"), R"({"text": "7"})");
  EXPECT_EQ(arguments_for("text", "\"a\""), R"({"text": "\"a\""})");
  EXPECT_EQ(arguments_for("count", "7"), R"({"count": 7})");
  EXPECT_EQ(arguments_for("count", "seven"), R"({"count": "seven"})");
  EXPECT_EQ(arguments_for("list", "[1,{\"b\":2,\"a\":3}]"), R"({"list": [1, {"b": 2, "a": 3}]})");
  EXPECT_EQ(arguments_for("maybe", "null"), R"({"maybe": null})");
  EXPECT_EQ(arguments_for("maybe", "true"), R"({"maybe": "true"})");
  EXPECT_EQ(arguments_for("code", "8"), R"({"code": "8"})");
  EXPECT_EQ(arguments_for("unknown", "true"), R"({"unknown": true})");
}

TEST(ReplyParser, EachSyntaxGivesTheSameCall) {
  const std::string arguments = R"({"text": "a\n</tool_call> ", "count": 7})";
  const std::map<std::string_view, std::string> calls = {
      {"Qwen's JSON", "<tool_call>\n{\"name\": \"f\", \"arguments\": " + arguments + "}\n</tool_call>"},
      {"GLM-4.5",
       "<tool_call>f\n<arg_key>text</arg_key>\n<arg_value>a\n</tool_call> "
       "</arg_value>\n<arg_key>count</arg_key>\n<arg_value>7</arg_value>\n</tool_call>"},
      {"Qwen3-Coder",
       "<tool_call>\n<function=f>\n<parameter=text>\na\n</tool_call> "
       "\n</parameter>\n<parameter=count>\n7\n</parameter>\n</function>\n</tool_call>"},
      {"Llama 3", R"({"name": "f", "parameters": )" + arguments + "}"},
      {"GLM-4-0414", "f\n" + arguments}};
  for (const auto& [syntax, call] : calls) {
    for (unsigned seed = 0; seed < 30; ++seed) {
      const Message message = parse("\n<think>\nHm</think>\n\n" + call, seed, syntax, ReplyShape::Reasoning::kMayBegin);
      EXPECT_EQ(message.reasoning, "Hm");
      EXPECT_EQ(message.content, "");
      EXPECT_THAT(message.tool_calls, testing::ElementsAre(ToolCall{"f", arguments})) << syntax;
    }
  }
}

TEST(ReplyParser, WhatOnlyLooksLikeACallIsContent) {
  for (const std::string text : {"f", "fine\n{}", "f\nand more", "{\"name\": \"g\"}", "<thin"}) {
    for (const char* syntax : {"Llama 3", "GLM-4-0414"})
      EXPECT_EQ(parse(text, 0, syntax, ReplyShape::Reasoning::kMayBegin).content, text);
  }
}

TEST(ReplyParser, AMalformedCallDoesNotSpoilTheNext) {
  const Message message =
      parse(R"(</think><tool_call>{,</tool_call><tool_call>{"name": "g"}</tool_call>)", 0, "Qwen's JSON");
  EXPECT_EQ(message.content, "<tool_call>{,</tool_call>");
  EXPECT_THAT(message.tool_calls, testing::ElementsAre(ToolCall{"g", "{}"}));
}

TEST(ReplyParser, ACallThatIsCutOffIsNotLost) {
  const Message message = parse("|</think>||<tool_call>|f|<arg_key>|text|</arg_key>||<arg_value>|half");
  EXPECT_THAT(message.tool_calls, testing::IsEmpty());
  EXPECT_EQ(message.content, "<tool_call>f<arg_key>text</arg_key><arg_value>half");
}

}  // namespace
}  // namespace gloam
