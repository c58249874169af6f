#include "text/chat/chat_format.h"

#include <algorithm>

#include "text/chat/history.h"
#include "text/prompt.h"

namespace gloam {
namespace {

using jinja::Dict;
using jinja::foreign_text;
using jinja::List;
using jinja::own_text;
using jinja::Text;
using jinja::Value;

constexpr std::array kEffortNames = {"none", "low", "high", "max"};

const std::vector<Message> kQuestion = {{"user", "A question"}};
const std::vector<Message> kTwoTurns = {kQuestion[0], {"assistant", "Trial answer"}, kQuestion[0]};
const ToolCall kTrialCall = {"trial_tool", R"({"trial_key": "trial_value"})"};
const std::vector<Message> kRoundTrip = {
    kQuestion[0], {"assistant", "", std::nullopt, {kTrialCall}}, {"tool", "Trial result"}};
const ChatSettings kTrialTools = {
    R"([{"type": "function", "function": {"name": "trial_tool", "description": "Trial purpose", "parameters":
        {"type": "object", "properties": {"trial_key": {"type": "string", "description": "A key"}}}}}])"};

Value dict_of(std::initializer_list<std::pair<std::string_view, Value>> members) {
  Dict dict;
  for (const auto& [key, value] : members) {
    if (value.is_defined()) dict.emplace_back(own_text(key), value);
  }
  return dict;
}

// A role is one of a few words, so a template may build a control token from it.
List as_values(const std::vector<Message>& messages, bool uses_metadata) {
  List values;
  for (const Message& message : messages) {
    const Value role = own_text(uses_metadata && message.role == "tool" ? "observation" : message.role);
    List calls;
    for (const auto& [name, text] : message.tool_calls) {
      const ToolJson arguments = ToolJson::parse(text);
      const Value function = dict_of({{"name", foreign_text(name)}, {"arguments", Value::of_json(arguments)}});
      calls.push_back(uses_metadata ? dict_of({{"role", role},
                                               {"metadata", foreign_text(name)},
                                               {"content", foreign_text(spaced_json(arguments))}})
                                    : dict_of({{"type", own_text("function")}, {"function", function}}));
    }
    if (!uses_metadata || calls.empty() || !message.content.empty()) {
      values.push_back(
          dict_of({{"role", role},
                   {"content", foreign_text(message.content)},
                   {"reasoning_content", message.reasoning ? foreign_text(message.reasoning.value_or("")) : Value()},
                   {"tool_calls", uses_metadata || calls.empty() ? Value() : calls}}));
    }
    if (uses_metadata) values.insert(values.end(), calls.begin(), calls.end());
  }
  return values;
}

Index size_of(const std::vector<Message>& messages) {
  constexpr Index kBytesOfFrame = 200;
  Index bytes = 0;
  for (const Message& message : messages) {
    bytes += kBytesOfFrame + std::ssize(message.content) + std::ssize(message.reasoning.value_or(""));
    for (const ToolCall& call : message.tool_calls) bytes += kBytesOfFrame + std::ssize(call.arguments);
  }
  return bytes;
}

std::string without_spaces(std::string text) {
  std::erase_if(text, [](char byte) { return byte == ' ' || byte == '\n'; });
  return text;
}

}  // namespace

ChatFormat::ChatFormat(std::string_view source, SpecialTokens tokens)
    : template_(source), tokens_(std::move(tokens)), reasons_(source.find("think>") != std::string_view::npos) {
  run(kQuestion, {}, nullptr);
  own_calls_ = find_own_calls();
  const Text highest = trial(kQuestion, {.effort = Effort::kMax});
  for (std::size_t level = 0; level < is_as_highest_.size(); ++level)
    is_as_highest_.at(level) = trial(kQuestion, {.effort = static_cast<Effort>(level)}) == highest;
}

const CallSyntax* ChatFormat::find_own_calls() const {
  for (const bool minds_space : {true, false}) {
    for (const CallSyntax& syntax : call_syntaxes()) {
      const std::string prompt = jinja::bytes_in(trial(kRoundTrip, kTrialTools, &syntax));
      const std::string call = syntax.spell(kTrialCall);
      const bool has_call = minds_space ? prompt.find(call) != std::string::npos
                                        : without_spaces(prompt).find(without_spaces(call)) != std::string::npos;
      if (has_call && prompt.find("Trial purpose") != std::string::npos) return &syntax;
    }
  }
  return nullptr;
}

Effort ChatFormat::nearest(Effort effort) const {
  for (auto level = static_cast<std::size_t>(effort); level < is_as_highest_.size(); ++level) {
    if (!is_as_highest_.at(level)) return static_cast<Effort>(level);
  }
  return effort;
}

Text ChatFormat::render(std::span<const Message> messages, const ChatSettings& settings) const {
  std::vector<Message> history = with_sound_arguments(messages);
  ChatSettings taken = settings;
  if (taken.effort) taken.effort = nearest(*taken.effort);
  if (own_calls_ == nullptr)
    history = with_tools_as_text(std::move(history), parse_tools(std::exchange(taken.tools, "")));
  try {
    return run(history, taken, own_calls_);
  } catch (const jinja::TemplateError& error) {
    if (Text prompt = trial(in_strict_turns(history), taken, own_calls_); !prompt.empty()) return prompt;
    fail<UsageError>("the chat template refuses this conversation, at its {}", error.what());
  }
}

Text ChatFormat::run(const std::vector<Message>& messages, const ChatSettings& settings,
                     const CallSyntax* syntax) const {
  jinja::Variables variables;
  const ToolJson more = parse_tool_json(settings.template_variables.empty() ? "{}" : settings.template_variables,
                                        "the template's variables");
  if (!more.is_object()) fail<UsageError>("the template's variables should be a JSON object");
  for (const auto& [name, value] : more.items()) variables[name] = Value::of_json(value);
  const ToolJson tools = parse_tools(settings.tools);
  variables["messages"] = as_values(messages, syntax != nullptr && syntax->uses_metadata);
  variables["tools"] = tools.empty() ? nullptr : Value::of_json(tools);
  variables["documents"] = nullptr;
  variables["add_generation_prompt"] = true;
  variables["bos_token"] = own_text(tokens_.bos);
  variables["eos_token"] = own_text(tokens_.eos);
  if (settings.keeps_reasoning) variables["clear_thinking"] = !*settings.keeps_reasoning;
  if (const std::optional<Effort> effort = settings.effort) {
    variables["enable_thinking"] = effort != Effort::kNone;
    if (effort != Effort::kNone)
      variables["reasoning_effort"] = own_text(kEffortNames.at(static_cast<std::size_t>(*effort)));
  }
  return template_.render(variables, size_of(messages) + std::ssize(settings.tools));
}

Text ChatFormat::trial(const std::vector<Message>& messages, const ChatSettings& settings,
                       const CallSyntax* syntax) const try {
  return run(messages, settings, syntax);
} catch (const jinja::TemplateError&) {
  return {};
}

Tokens ChatFormat::ends_of_turn(const Tokenizer& tokenizer) const {
  Tokens ends;
  const auto add_first_after = [&](const Text& prompt, std::string_view words) {
    const std::string spelled = jinja::bytes_in(prompt);
    for (std::string_view rest = std::string_view(spelled).substr(std::min(spelled.rfind(words), spelled.size()));
         !rest.empty(); rest.remove_prefix(1)) {
      const std::string_view control = tokenizer.control_at(rest);
      if (!control.empty() && std::ranges::count(kReplyTags, control) == 0)
        return ends.push_back(tokenizer.require(control));
    }
  };
  add_first_after(trial(kTwoTurns, {}), kTwoTurns[1].content);
  if (own_calls_ != nullptr) add_first_after(trial(kRoundTrip, kTrialTools, own_calls_), "trial_value");
  if (const std::optional<TokenId> eos = tokenizer.find(tokens_.eos)) ends.push_back(*eos);
  return ends;
}

Tokens encode_prompt(jinja::TextView prompt, const Tokenizer& tokenizer) {
  const auto is_own = [](char32_t character) { return (character & jinja::kOwnMark) != 0; };
  Prompt parts;
  while (!prompt.empty()) {
    const bool is_frame = is_own(prompt[0]);
    const std::size_t length = std::ranges::find(prompt, !is_frame, is_own) - prompt.begin();
    const std::string run = jinja::bytes_in(prompt.substr(0, length));
    prompt.remove_prefix(length);
    for (std::string_view rest = run; !rest.empty();) {
      const std::string_view control = is_frame ? tokenizer.control_at(rest) : "";
      const std::string_view part = control.empty() ? rest.substr(0, is_frame ? 1 : rest.size()) : control;
      control.empty() ? parts.text(part) : parts.control(part);
      rest.remove_prefix(part.size());
    }
  }
  return parts.encode(tokenizer);
}

}  // namespace gloam
