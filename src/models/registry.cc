#include "models/registry.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "models/token_ids.h"
#include "weights/olive.h"

// One line for each family. Its own file defines the function.
#define GLOAM_FAMILIES(FAMILY) \
  FAMILY(glm5_family)          \
  FAMILY(glm4_moe_family)      \
  FAMILY(glm4_family)          \
  FAMILY(qwen3_family)         \
  FAMILY(glm_asr_family)       \
  FAMILY(glm_tts_family)       \
  FAMILY(piper_family)         \
  FAMILY(whisper_family)       \
  FAMILY(llama_family)

namespace gloam {

#define GLOAM_DECLARE(function) Family function();
GLOAM_FAMILIES(GLOAM_DECLARE)

std::span<const Family> families() {
#define GLOAM_LIST(function) function(),
  static const std::array kFamilies = {GLOAM_FAMILIES(GLOAM_LIST)};
  return kFamilies;
}

namespace {

struct Match {
  const Family& family;
  std::string_view architecture;
};

Match match_of(const ModelFiles& files) {
  if (const Family* family = family_of_parts(files)) return {*family, family->name};
  const Json config = files.config();
  // A config that was saved without its model names no class.
  const std::vector<Json> classes = config["architectures"].items();
  const Json key = classes.empty() ? config["model_type"] : classes[0];
  std::vector<std::string_view> known;
  for (const Family& family : families()) {
    for (const auto& [name, model_type] : family.architectures) {
      if (key.string() == (classes.empty() ? model_type : name)) return {family, name};
      known.push_back(name);
    }
  }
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

const Family* family_of_parts(const ModelFiles& files) {
  for (const Family& family : families()) {
    if (std::ranges::any_of(family.landmarks, [&](const std::string& name) { return files.has(name); })) return &family;
  }
  return nullptr;
}

const GgufDialect& dialect_of(const Gguf& gguf) {
  const Json architecture = gguf.settings["general.architecture"];
  std::vector<std::string_view> known;
  for (const Family& family : families()) {
    if (std::ranges::count(family.gguf.architectures, architecture.string()) > 0) return family.gguf;
    std::ranges::copy(family.gguf.architectures, std::back_inserter(known));
  }
  architecture.reject(fmt::format("is {:?}; gloam runs {}", architecture.string(), fmt::join(known, ", ")));
}

ModelFacts read_facts(const ModelFiles& files) {
  const auto [family, architecture] = match_of(files);
  ModelFacts facts = family.facts;
  facts.architecture = architecture;
  if (family.landmarks.empty()) {
    expect_known_quantization(files.config());
    facts.tokens = read_token_facts(files.config(), files.settings_if_present("generation_config.json"));
  }
  family.read_facts(files, facts);
  return facts;
}

Model describe_model(ModelFiles& files) {
  Model model{read_facts(files)};
  match_of(files).family.record(files, model);
  std::erase_if(model.facts.graphs, [&](const GraphFacts& graph) { return !model.graphs.contains(graph.name); });
  return model;
}

}  // namespace gloam
