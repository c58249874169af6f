// What a caller may ask of one answer.
#pragma once

#include <map>

#include "tasks/option.h"
#include "text/chat/messages.h"

namespace gloam {

// Those left unset follow the checkpoint's generation_config.json.
struct SamplingChoices {
  std::optional<float> temperature;
  std::optional<Index> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<std::uint64_t> seed;
};

// For a text that is continued, as well as for a chat.
struct CompletionOptions {
  Index max_tokens = kMostTokens;
  SamplingChoices sampling;
  std::vector<std::string> stops;        // They end its content, and are not sought in its reasoning.
  std::optional<Tokens> stop_token_ids;  // They replace the model's.

  // Changes to the logits: by token; for a token that has occurred; and for each time that it has.
  std::map<TokenId, float> logit_bias;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  // Divides the odds of the prompt's tokens too. If unset, it is the checkpoint's.
  std::optional<float> repetition_penalty;
};

struct ToolChoice {
  enum class Mode : std::uint8_t { kAuto, kNone, kRequired, kNamed };

  Mode mode = Mode::kAuto;
  std::string name;
};

struct ChatOptions {
  CompletionOptions completion;
  ChatSettings settings;
  ToolChoice tool_choice;
  bool parallel_tool_calls = true;
  std::string schema;  // That the content must fit, as JSON; or empty.
  bool schema_is_strict = true;
};

// From any of the names of OpenAI's and Anthropic's levels.
Effort effort_in(const Json& name);

Options options_of(CompletionOptions& options);
Options options_of(ChatOptions& options);

}  // namespace gloam
