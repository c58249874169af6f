#include "text/chat/named_templates.h"

#include <array>

#include "base/error.h"

namespace gloam {
namespace {

constexpr std::string_view kChatMl = R"jinja(
{%- set preface = [{'role': 'system', 'content': usual}] if usual and messages[0].role != 'system' else [] %}
{%- for turn in preface + messages %}
  {{- '<|im_start|>' ~ turn.role ~ '\n' ~ turn.content ~ '<|im_end|>\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\n' }})jinja";

// From 3.1 on there is always a system turn, and it opens with two dates.
constexpr std::string_view kLlama3 = R"jinja(
{%- macro header(role) %}{{ '<|start_header_id|>' ~ role ~ '<|end_header_id|>\n\n' }}{% endmacro %}
{%- set folds = today and messages[0].role == 'system' %}
{{- '<|begin_of_text|>' }}
{%- if today %}
  {{- header('system') ~ 'Cutting Knowledge Date: December 2023\nToday Date: ' ~ today ~ '\n\n' }}
  {{- (messages[0].content.strip() if folds) ~ '<|eot_id|>' }}
{%- endif %}
{%- for turn in messages[1 if folds else 0:] %}
  {{- header(turn.role) ~ turn.content.strip() ~ '<|eot_id|>' }}
{%- endfor %}
{{- header('assistant') }})jinja";

constexpr std::string_view kGlm = R"jinja(
{%- macro tag(name, text) %}{{ '<' ~ name ~ '>' ~ text ~ '</' ~ name ~ '>' }}{% endmacro %}
{%- macro pair(key, value) %}{{ tag('arg_key', key) ~ tag('arg_value', value) }}{% endmacro %}
{%- macro thought(text) %}
  {{- tag('think', text) if release > 4.7 else tag('think', text.strip()) if text else '</think>' }}
{%- endmacro %}
{%- set thinks = release == 5.3 or enable_thinking | default(true) %}
{%- set levels = ['low', 'high'] if release == 5.3 else ['high'] %}
{{- '[gMASK]<sop>' }}
{%- if thinks and release > 4.7 %}
  {{- '<|system|>Reasoning Effort: ' ~ (reasoning_effort.title() if reasoning_effort in levels else 'Max') }}
{%- endif %}

{%- if tools %}
  {{- '<|system|>\n# Tools\n\nYou may call one or more functions to assist with the user query.\n\n' }}
  {{- 'You are provided with function signatures within <tools></tools> XML tags:\n<tools>\n' }}
  {%- for tool in tools %}
    {%- set bare = tool.function | default(tool) %}
    {%- if release == 4.7 %}
      {{- tool | tojson ~ '\n' }}
    {%- elif bare.defer_loading is not true %}
      {%- for key in bare if key not in ['defer_loading', 'strict'] %}
        {{- ('{' if loop.first else ', ') ~ key | tojson ~ ': ' ~ bare[key] | tojson }}
      {%- endfor %}
      {{- '}\n' }}
    {%- endif %}
  {%- endfor %}
  {{- '</tools>\n\nFor each function call, output the function name and arguments within the following XML format:\n' }}
  {%- set pairs = pair('{arg-key-1}', '{arg-value-1}') ~ pair('{arg-key-2}', '{arg-value-2}') %}
  {{- tag('tool_call', '{function-name}' ~ pairs ~ '...') }}
{%- endif %}

{%- set questions = namespace(left=messages | selectattr('role', 'eq', 'user') | list | length) %}
{%- for turn in messages %}
  {%- if turn.role == 'assistant' %}
    {#- Clients that know nothing of reasoning send it back inside the content. #}
    {%- set parts = [turn.content] if turn.reasoning_content is defined else turn.content.split('</think>') %}
    {%- set inline = parts[0].split('<think>')[-1] if parts[1:] else '' %}
    {%- set reasoning = turn.reasoning_content | default(inline if release > 4.7 else inline.strip('\n')) %}
    {%- set keeps = questions.left == 0 or not clear_thinking | default(release < 5.3) %}
    {{- '<|assistant|>' ~ thought(reasoning if keeps else '') ~ parts[-1].strip() }}
    {%- for call in turn.tool_calls | map(attribute='function') %}
      {{- '<tool_call>' ~ call.name }}
      {%- for key, value in call.arguments.items() %}
        {{- pair(key, value if value is string else value | tojson) }}
      {%- endfor %}
      {{- '</tool_call>' }}
    {%- endfor %}
  {%- elif turn.role == 'tool' %}
    {{- ('<|observation|>' if loop.first or loop.previtem.role != 'tool') ~ tag('tool_response', turn.content) }}
  {%- else %}
    {%- set questions.left = questions.left - (turn.role == 'user') %}
    {{- '<|' ~ turn.role ~ '|>' ~ turn.content }}
  {%- endif %}
{%- endfor %}
{{- '<|assistant|>' ~ ('<think>' if thinks else thought('')) }})jinja";

struct Variant {
  std::string_view name;
  std::string_view end_of_turn;
  std::string_view family;
  std::string_view setting;
};

constexpr auto kVariants = std::to_array<Variant>({
    {"glm-5.3", "<|user|>", kGlm, "release = 5.3"},
    {"glm-5.2", "<|user|>", kGlm, "release = 5.2"},
    {"glm-4.7", "<|user|>", kGlm, "release = 4.7"},
    {"smollm2", "<|im_end|>", kChatMl,
     "usual = 'You are a helpful AI assistant named SmolLM, trained by Hugging Face'"},
    {"qwen2.5", "<|im_end|>", kChatMl,
     "usual = 'You are Qwen, created by Alibaba Cloud. You are a helpful assistant.'"},
    {"qwen2", "<|im_end|>", kChatMl, "usual = 'You are a helpful assistant.'"},
    {"chatml", "<|im_end|>", kChatMl, "usual = ''"},
    {"llama3.2", "<|eot_id|>", kLlama3, "today = strftime_now('%d %b %Y')"},
    {"llama3.1", "<|eot_id|>", kLlama3, "today = '26 Jul 2024'"},
    {"llama3", "<|eot_id|>", kLlama3, "today = ''"},
});

}  // namespace

std::string chat_format_names() {
  std::string names;
  for (const Variant& variant : kVariants) names += fmt::format("{}{}", names.empty() ? "" : ", ", variant.name);
  return names;
}

NamedTemplate template_named(std::string_view name) {
  for (const Variant& variant : kVariants) {
    if (variant.name == name)
      return {variant.name, variant.end_of_turn, fmt::format("{{% set {} %}}{}", variant.setting, variant.family)};
  }
  fail<UsageError>("there is no chat format {:?}; choose one of: {}", name, chat_format_names());
}

}  // namespace gloam
