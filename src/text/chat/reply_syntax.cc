#include "text/chat/reply_syntax.h"

#include "text/tools.h"

namespace gloam {

std::string spell_tags(std::string_view reply) {
  std::string spelled;
  for (const char byte : reply) {
    const int tag = static_cast<unsigned char>(byte) - kFirstTagByte;
    tag < 0 ? spelled += byte : spelled += kReplyTags.at(tag);
  }
  return spelled;
}

std::span<const CallSyntax> call_syntaxes() {
  using Pairs = CallSyntax::Pairs;
  static const auto kSyntaxes = std::to_array<CallSyntax>({
      {"Qwen's JSON", "<tool_call>", "\n{\"name\": \"", "\", \"arguments\": ", "}\n", "</tool_call>", "\n"},
      {"GLM-4.7", "<tool_call>", "", "", "", "</tool_call>", "",
       Pairs{"<arg_key>", "</arg_key><arg_value>", "</arg_value>"}},
      {"GLM-4.5", "<tool_call>", "", "\n", "", "</tool_call>", "\n",
       Pairs{"<arg_key>", "</arg_key>\n<arg_value>", "</arg_value>\n"}},
      {"Qwen3-Coder", "<tool_call>", "\n<function=", ">\n", "</function>\n", "</tool_call>", "\n",
       Pairs{"<parameter=", ">\n", "\n</parameter>\n"}},
      {"Llama 3", "", "{\"name\": \"", "\", \"parameters\": ", "}", "", ""},
      {"GLM-4-0414", "", "", "\n", "", "", "<|assistant|>", std::nullopt, /*uses_metadata=*/true},
  });
  return kSyntaxes;
}

std::string CallSyntax::spell(const ToolCall& call) const {
  const ToolJson arguments = ToolJson::parse(call.arguments);
  std::string written = pairs ? "" : spaced_json(arguments);
  for (const auto& [key, value] : arguments.items()) {
    if (!pairs) break;
    written += pairs->before_key + key + pairs->after_key +
               (value.is_string() ? value.get<std::string>() : spaced_json(value)) + pairs->after_value;
  }
  return opening + before_name + call.name + after_name + written + before_closing + closing;
}

ReplySyntax::ReplySyntax(const CallSyntax& syntax, bool reasons, const std::array<bool, kReplyTags.size()>& has_token)
    : think(reasons ? "<think>" : ""), end_think(reasons ? "</think>" : ""), calls(syntax) {
  std::vector<std::string*> texts = {&think, &end_think, &calls.opening, &calls.closing, &calls.between_calls};
  if (calls.pairs)
    texts.insert(texts.end(), {&calls.pairs->before_key, &calls.pairs->after_key, &calls.pairs->after_value});
  for (std::string* text : texts) {
    for (std::size_t tag = 0; tag < kReplyTags.size(); ++tag) {
      const std::size_t at = text->find(kReplyTags.at(tag));
      if (has_token.at(tag) && at != std::string::npos) text->replace(at, kReplyTags.at(tag).size(), 1, tag_byte(tag));
    }
  }
}

}  // namespace gloam
