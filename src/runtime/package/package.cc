#include "runtime/package/package.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "models/registry.h"
#include "models/token_ids.h"
#include "onnx/lowering.h"
#include "runtime/package/workflow_check.h"
#include "runtime/package/yaml.h"

namespace gloam {
namespace {

constexpr const char* kEos = "eos_token_id";
constexpr Index kAssumedContext = 2048;

Index fixed_extent(const onnx::Port* port, std::size_t axis) {
  const bool fixed = port != nullptr && port->shape.size() == 3 && std::holds_alternative<Index>(port->shape[axis]);
  return fixed ? std::get<Index>(port->shape[axis]) : 0;
}

// A recogniser is known by the file of its encoder.
ModelFacts facts_by_layout(const fs::path& folder) {
  for (const Family& family : families()) {
    if (family.facts.audio && fs::exists(folder / family.facts.graph(family.facts.audio->encoder)->file))
      return family.facts;
  }
  return decoder_only_facts();
}

// A package that gloam made records the architecture of its source.
ChatDefaults chat_defaults_of(const fs::path& folder) {
  const std::string source = Json::read_if_present(folder / kRecordFile)["architecture"].string_or("");
  for (const Family& family : families()) {
    for (const auto& [name, model_type] : family.architectures) {
      if (name == source) return family.facts.chat;
    }
  }
  return {};
}

}  // namespace

bool is_package(const fs::path& folder) {
  const auto has = [&](const char* name) { return fs::exists(folder / name); };
  return !has(kWeightsFile) && !has(kWeightsIndexFile) &&
         std::ranges::any_of(std::array{kMetadataFile, kGenaiConfigFile, "model.onnx", "decoder/model.onnx"}, has);
}

Package::Package(const fs::path& folder) : files_(folder) {
  const Json metadata = fs::exists(folder / kMetadataFile) ? read_yaml(files_.resolve(kMetadataFile)) : Json();
  context_ = metadata["model"]["max_sequence_length"].size_or(0);
  if (metadata["pipeline"] || minor_version_of(metadata) > 0) {
    read_workflow_package(metadata);
  } else if (fs::exists(folder / kGenaiConfigFile)) {
    read_genai_config();
  } else {
    read_eos_from_side_files();
  }
}

void Package::read_workflow_package(const Json& metadata) {
  const MetadataForm form = check_structure(metadata);
  format_ = fmt::format("{} v1.{}, {} dialect", kMetadataFile, form.minor_version,
                        form.dialect == Dialect::kFirst ? "first" : "later");
  for (const Json& artifact : metadata["package"]["tokenizer"]["artifacts"].items())
    files_.resolve(artifact["location"].string());
  const Json workflow = metadata["pipeline"]["workflow"];
  const bool generates = check_workflow(workflow, form, files_);
  workflow["inputs"].for_each_member([&](const std::string& /*name*/, const Json& input) {
    takes_request_eos_ |= input["role"]["role"].string_or("") == "eos_token_ids";
  });
  purpose_ = generates ? "generation" : "logits only";
  if (!generates && metadata["generation"] && !metadata["speculative"]) {
    metadata["generation"].reject("claims that the package generates, but no loop has termination: generation_eos");
  }
  read_token_facts(metadata, generates && form.minor_version >= kTokenFactsVersion);
  if (form.minor_version < kTokenFactsVersion && purpose_ != "ctc") read_eos_from_side_files();
}

void Package::read_token_facts(const Json& metadata, bool needs_eos) {
  const Json stated = metadata["package"]["tokenizer"]["special_tokens"];
  stated.for_each_member([&](const std::string& name, const Json& ids) { add_tokens(name, ids); });
  const std::size_t eos_count = special_tokens_.contains(kEos) ? special_tokens_.at(kEos).size() : 0;
  if (eos_count < stated[kEos].items().size()) stated[kEos].reject("repeats an id");
  if (eos_count == 0 && needs_eos) stated[kEos].reject("should list at least one id, since the workflow stops on them");
  eos_source_ = kMetadataFile;

  metadata["profiles"].for_each_member([&](const std::string& /*name*/, const Json& profile) {
    if (profile["decoding"]["kind"].string_or("") != "ctc") return;
    purpose_ = "ctc";
    const TokenId blank = profile["decoding"]["blank_id"].token();
    for (const auto& [name, ids] : special_tokens_) {
      if (name != "pad_token_id" || ids[0] != blank) {
        stated[name].reject(
            fmt::format("is wrong in a CTC package, which states only its blank, as pad_token_id: {}", blank));
      }
    }
  });
}

void Package::read_genai_config() {
  const Json model = Json::read(files_.resolve(kGenaiConfigFile))["model"];
  format_ = eos_source_ = kGenaiConfigFile;
  purpose_ = "generation";
  context_ = model["context_length"].size();
  for (const char* graph : {"encoder", "embedding", "decoder"}) {
    if (model[graph]["filename"]) files_.graph(model[graph]["filename"].string());
  }
  for (const char* name : {kEos, "bos_token_id", "pad_token_id"}) add_tokens(name, model[name]);
}

void Package::read_eos_from_side_files() {
  eos_source_ = "the tokenizer and generation files";
  add_tokens(kEos, Json::read_if_present(folder() / "generation_config.json")[kEos]);
  const Json tokenizer = Json::read_if_present(folder() / "tokenizer.json");
  const auto add_spelled = [&](const std::string& spelling) {
    for (const Json& token : tokenizer["added_tokens"].items()) {
      if (token["content"].string() == spelling) add_tokens(kEos, token["id"]);
    }
    if (!tokenizer["model"]["vocab"].is_array()) add_tokens(kEos, tokenizer["model"]["vocab"][spelling]);
  };
  if (const Json token = Json::read_if_present(folder() / "tokenizer_config.json")["eos_token"]) {
    add_spelled((token.is_string() ? token : token["content"]).string());
  }
  if (special_tokens_.contains(kEos)) return;
  for (const char* spelling : {"<|endoftext|>", "</s>", "<eos>", "[EOS]"}) add_spelled(spelling);
}

void Package::add_tokens(const std::string& name, const Json& ids) {
  if (!ids.one_or_many().empty()) add_token_ids(ids, special_tokens_[name]);
}

std::optional<TokenId> Package::id_in_tokenizer(std::string_view spelling) const {
  for (const Json& token : Json::read(folder() / "tokenizer.json")["added_tokens"].items()) {
    if (token["content"].string() == spelling) return token["id"].token();
  }
  return std::nullopt;
}

ModelFacts Package::facts() {
  ModelFacts facts = facts_by_layout(folder());
  facts.architecture = "ONNX package";
  facts.chat = chat_defaults_of(folder());
  const onnx::Interface& decoder = files_.graph(facts.graph(kDecoderGraph)->file);
  if (decoder.input(fmt::format("{}0.cross_key", onnx::kPast)) != nullptr) {
    fail("{} has ports for onnxruntime-genai alone; export it without --runtime ort-genai", folder().string());
  }
  for (const GraphFacts& graph : facts.graphs) files_.graph(graph.file);
  facts.vocabulary = fixed_extent(decoder.output("logits"), 2);
  std::optional<AudioFacts>& audio = facts.audio;
  if (audio) audio->mel_bins = fixed_extent(files_.graph(facts.graph(audio->encoder)->file).input(onnx::kFeatures), 1);
  const char* first_input = !audio ? "input_ids" : audio->cross_attends() ? "decoder_input_ids" : "inputs_embeds";
  if (facts.vocabulary < 1 || (audio && audio->mel_bins < 1) || decoder.input(first_input) == nullptr ||
      decoder.input(fmt::format("{}0.key", onnx::kPast)) == nullptr) {
    fail("{} does not have the ports of a Llama, a Whisper or a GLM-ASR; docs/onnx.md lists them", folder().string());
  }
  if (facts.vocabulary > kMaxTokenId) fail("{} claims more than {} tokens", folder().string(), kMaxTokenId);
  if (context_ > 0) facts.context = context_;
  if (facts.context == 0)
    facts.context = Json::read_if_present(folder() / "config.json")["max_position_embeddings"].size_or(kAssumedContext);

  const auto stated = [&](const char* name) {
    return special_tokens_.contains(name) ? special_tokens_.at(name) : Tokens();
  };
  facts.tokens.eos = stated(kEos);
  if (facts.tokens.eos.empty())
    fail("{} states no EOS, so it cannot generate text. EOS ids come from {}", folder().string(), eos_source_);
  if (!audio || audio->cross_attends()) return facts;
  const Tokens placeholder = stated("audio_token_id");
  facts.tokens.audio_placeholder = placeholder.empty() ? id_in_tokenizer(audio->placeholder) : placeholder[0];
  if (!facts.tokens.audio_placeholder)
    fail("the tokenizer of {} lacks the token {}", folder().string(), audio->placeholder);
  return facts;
}

}  // namespace gloam
