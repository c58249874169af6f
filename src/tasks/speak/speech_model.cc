#include "tasks/speak/speech_model.h"

#include <fcntl.h>

#include "base/error.h"
#include "models/llama.h"
#include "models/tts/flow.h"
#include "models/tts/hift.h"
#include "models/tts/speech_tokenizer.h"
#include "tasks/model_source.h"
#include "tasks/package/package_files.h"
#include "tasks/package/yaml.h"
#include "weights/torch/torch_file.h"

namespace gloam {
namespace {

bool is_speech_package(const fs::path& folder) { return fs::exists(folder / graph_file(Stage::kVelocity)); }

fs::path checked_folder(const fs::path& folder) {
  if (is_speech_model(folder)) return folder;
  fail<UsageError>("{} is not GLM-TTS: it has no {}. Give the folder that holds llm, flow and hift, or {}",
                   folder.string(), kFlowFile, kDefaultSpeechModel);
}

void expect_known_sampling(const fs::path& folder) {
  for (const char* file : {"config.json", "generation_config.json", "llm/config.json", "llm/generation_config.json"}) {
    const Json method = Json::read_if_present(folder / file)["sample_method"];
    if (method.string_or("ras") != "ras")
      method.reject(fmt::format("is {:?}, but gloam samples speech only by \"ras\"", method.string()));
  }
}

}  // namespace

std::string name_of(Stage stage) {
  constexpr std::array kNames = {"speech_tokenizer", "llm",        "flow_modulation", "flow_context",
                                 "flow_velocity",    "hift_pitch", "hift_source",     "hift_filter"};
  return kNames.at(static_cast<std::size_t>(stage));
}

fs::path graph_file(Stage stage) { return fs::path(name_of(stage)) / "model.onnx"; }

bool is_speech_model(const fs::path& folder) {
  return fs::exists(folder / kFlowFile) || fs::exists(folder / kSpeechTokenizerFolder) || is_speech_package(folder);
}

void check_speech_configs(const fs::path& folder) {
  expect_known_sampling(folder);
  LlamaConfig::read(Json::read(folder / "llm/config.json"));
  check_flow_settings(read_yaml(folder / "flow/config.yaml"));
}

SpeechModel::SpeechModel(const fs::path& folder)
    : path_(checked_folder(folder)), tokenizer_(Tokenizer::read_ranks(folder / kSpeechTokenizerFolder)) {
  expect_known_sampling(folder);
  const LlamaConfig llama = LlamaConfig::read(Json::read(folder / "llm/config.json"));
  context_ = llama.context;
  read_tokens(llama.vocabulary);
  // A package of a model whose attention has no blocks may lack this file.
  attention_block_ = read_attention_block(Json::read_if_present(folder / "speech_tokenizer/config.json"));
  if (!is_speech_package(folder)) {
    record_graphs();
    return;
  }
  PackageFiles files(folder);
  for (const Stage stage : kStages) {
    files.graph(graph_file(stage));
    stamp_ += File(folder / graph_file(stage), O_RDONLY).stamp() + " ";
  }
}

void SpeechModel::read_tokens(Index vocabulary) {
  const std::string file = (path_ / kSpeechTokenizerFolder / "tokenizer_config.json").string();
  const auto id_of = [&](const std::string& spelling) {
    const std::optional<TokenId> id = tokenizer_.find(spelling);
    if (!id) fail("{} lacks the token {}; use GLM-TTS's own tokenizer", file, spelling);
    if (*id >= vocabulary)
      fail("{} puts {} at {}, outside the model's vocabulary of {}", file, spelling, *id, vocabulary);
    return *id;
  };
  tokens_ = {id_of("<|begin_of_audio|>"), id_of("<|user|>"), id_of("<|audio_0|>")};
  for (TokenId code = 1; code < kSpeechCodes; ++code) {
    if (const std::string spelling = fmt::format("<|audio_{}|>", code); id_of(spelling) != tokens_.first_code + code)
      fail("{} puts {} at {}, but the audio tokens must follow each other from {}", file, spelling, id_of(spelling),
           tokens_.first_code);
  }
  if (tokens_.begin_audio >= tokens_.first_code)
    fail("{} does not put <|begin_of_audio|> below the audio tokens", file);
}

void SpeechModel::record_graphs() {
  const auto graph = [&](Stage stage) -> Graph& { return graphs_.emplace(stage, name_of(stage)).first->second; };
  const auto noted = [&](const std::string& part, Checkpoint checkpoint) {
    stamp_ += checkpoint.stamp() + " ";
    for (const auto& [name, tensor] : checkpoint.tensors()) tensors_.emplace(fmt::format("{}/{}", part, name), tensor);
    return checkpoint;
  };
  const auto in_folder = [&](const char* part) {
    if (!fs::is_directory(path_ / part))
      fail("{} is missing; download the whole of {}", (path_ / part).string(), kDefaultSpeechModel);
    return noted(part, Checkpoint(path_ / part));
  };
  const Checkpoint tokenizer = in_folder("speech_tokenizer");
  check_speech_tokenizer_settings(tokenizer.config(),
                                  Json::read_if_present(tokenizer.path() / "preprocessor_config.json"));
  record_speech_tokenizer(tokenizer, graph(Stage::kSpeechTokenizer));
  record_speech_llama(in_folder("llm"), tokens_, graph(Stage::kLlama));

  check_flow_settings(read_yaml(path_ / "flow/config.yaml"));
  const Checkpoint flow = noted("flow", read_torch_file(path_ / kFlowFile));
  record_flow_modulation(flow, graph(Stage::kModulation));
  record_flow_context(flow, graph(Stage::kContext));
  record_flow_velocity(flow, graph(Stage::kVelocity));

  const Checkpoint hift = noted("hift", read_torch_file(path_ / "hift/hift.pt"));
  record_hift_pitch(hift, graph(Stage::kPitch));
  record_hift_source(hift, graph(Stage::kSource));
  record_hift_filter(hift, graph(Stage::kFilter));
}

// Spelling out leaves no angle bracket but those of pinyin, so no other control token can be made here.
Tokens SpeechModel::encode(std::string_view spoken) const {
  static const Pattern kPhoneme(R"(<\|[A-Z]++[1-5]?\|>)");
  std::vector<std::string_view> parts;
  kPhoneme.split(spoken, parts);
  Tokens tokens;
  for (const std::string_view part : parts) {
    std::ranges::copy(kPhoneme.occurs_in(part) ? Tokens{tokenizer_.require(part)} : tokenizer_.encode(part),
                      std::back_inserter(tokens));
  }
  return tokens;
}

}  // namespace gloam
