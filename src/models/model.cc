#include "models/model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "models/glm5.h"
#include "models/glm_asr.h"
#include "models/llama.h"
#include "models/token_ids.h"
#include "models/whisper.h"
#include "weights/olive.h"

namespace gloam {
namespace {

struct Architecture {
  std::string_view name;
  std::string_view model_type;
  ModelFacts (*read_facts)(const Json& config);
  void (*record)(const Checkpoint& checkpoint, Model& model);
};

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"GlmMoeDsaForCausalLM", "glm_moe_dsa", glm5_facts, record_glm5},
    {"Glm4MoeLiteForCausalLM", "glm4_moe_lite", glm5_facts, record_glm5},
    {"GlmAsrForConditionalGeneration", "glmasr", glm_asr_facts, record_glm_asr},
    {"GlmasrModel", "Glmasr", glm_asr_facts, record_glm_asr},
    {"WhisperForConditionalGeneration", "whisper", whisper_facts, record_whisper},
    {"LlamaForCausalLM", "llama", llama_facts, record_llama},
    {"Qwen2ForCausalLM", "qwen2", llama_facts, record_llama},
});

const Architecture& architecture_of(const Json& config) {
  // A config that was saved without its model names no class.
  const std::vector<Json> classes = config["architectures"].items();
  const Json key = classes.empty() ? config["model_type"] : classes[0];
  const auto* found = std::ranges::find(kArchitectures, key.string(),
                                        classes.empty() ? &Architecture::model_type : &Architecture::name);
  if (found != kArchitectures.end()) return *found;
  std::vector<std::string_view> known;
  known.reserve(kArchitectures.size());
  for (const Architecture& architecture : kArchitectures) known.push_back(architecture.name);
  key.reject(
      fmt::format("names the architecture {:?} ({}), which gloam does not run. Choose a model of one of these: {}",
                  key.string(), config["model_type"].string_or("of no type"), fmt::join(known, ", ")));
}

// Generation settings come before the model's config, and its root before its language model's part.
TokenFacts read_token_facts(const Json& config, const Json& generation_config) {
  const Json text_config = config["text_config"].otherwise(config["lm_config"]);
  const auto find = [&](const char* key) {
    return generation_config[key].otherwise(config[key]).otherwise(text_config[key]);
  };
  const auto optional_id = [&](const char* key) -> std::optional<TokenId> {
    if (!find(key) || find(key).number() < 0) return std::nullopt;
    return find(key).token();
  };
  TokenFacts facts{.bos = optional_id("bos_token_id"),
                   .pad = optional_id("pad_token_id"),
                   .decoder_start = optional_id("decoder_start_token_id")};
  add_token_ids(find("eos_token_id"), facts.eos);
  return facts;
}

}  // namespace

std::vector<const Graph*> Model::graphs() const {
  std::vector<const Graph*> present;
  if (encoder) present.push_back(&*encoder);
  if (embedding) present.push_back(&*embedding);
  present.push_back(&decoder);
  if (draft) present.push_back(&*draft);
  return present;
}

ModelFacts read_model_facts(const Json& config, const Json& generation_config) {
  const Architecture& architecture = architecture_of(config);
  expect_known_quantization(config);
  ModelFacts facts = architecture.read_facts(config);
  facts.architecture = architecture.name;
  facts.tokens = read_token_facts(config, generation_config);
  if (facts.family == Family::kGlmAsr) complete_glm_asr_tokens(config, facts.tokens);
  return facts;
}

Model describe_model(const Checkpoint& checkpoint) {
  const Json generation_config =
      checkpoint.path().empty() ? Json() : Json::read_if_present(checkpoint.path() / "generation_config.json");
  Model model{.facts = read_model_facts(checkpoint.config(), generation_config)};
  architecture_of(checkpoint.config()).record(checkpoint, model);
  return model;
}

}  // namespace gloam
