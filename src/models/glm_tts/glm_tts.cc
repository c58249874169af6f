#include "models/glm_tts/glm_tts.h"

#include <charconv>
#include <numeric>
#include <unordered_map>

#include "base/error.h"
#include "models/glm_tts/flow.h"
#include "models/glm_tts/hift.h"
#include "models/glm_tts/speech_llama.h"
#include "models/glm_tts/speech_tokenizer.h"
#include "models/llama.h"
#include "models/model.h"

namespace gloam {
namespace {

using namespace tts;

constexpr const char* kTextTokenizerFolder = "vq32k-phoneme-tokenizer";
constexpr const char* kFlowFile = "flow/flow.pt";
constexpr const char* kFlowSettings = "flow/config.yaml";
constexpr const char* kHiftFile = "hift/hift.pt";
constexpr const char* kLlamaConfig = "llm/config.json";
constexpr const char* kTokenizerConfig = "speech_tokenizer/config.json";
const std::string kAddedTokens = fmt::format("{}/tokenizer_config.json", kTextTokenizerFolder);

void expect_known_sampling(const ModelFiles& files) {
  for (const char* file : {"config.json", "generation_config.json", kLlamaConfig, "llm/generation_config.json"}) {
    const Json method = files.settings_if_present(file)["sample_method"];
    if (method.string_or("ras") != "ras")
      method.reject(fmt::format("is {:?}, but gloam samples speech only by \"ras\"", method.string()));
  }
}

SpeechFacts read_speech_tokens(const ModelFiles& files, Index vocabulary) {
  std::unordered_map<std::string, TokenId> ids;
  files.settings(kAddedTokens)["added_tokens_decoder"].for_each_member([&](const std::string& key, const Json& token) {
    TokenId& id = ids[token["content"].string()] = -1;
    std::from_chars(key.data(), key.data() + key.size(), id);
    if (id < 0) token.reject("is not under an id");
  });
  const std::string file = files.path() / kAddedTokens;
  const auto id_of = [&](const std::string& spelling) {
    const auto found = ids.find(spelling);
    if (found == ids.end()) fail("{} lacks the token {}; use GLM-TTS's own tokenizer", file, spelling);
    if (found->second >= vocabulary)
      fail("{} puts {} at {}, outside the model's vocabulary of {}", file, spelling, found->second, vocabulary);
    return found->second;
  };
  const SpeechFacts speech{id_of("<|begin_of_audio|>"), id_of("<|user|>"), id_of("<|audio_0|>")};
  for (TokenId code = 1; code < kSpeechCodes; ++code) {
    if (const std::string spelling = fmt::format("<|audio_{}|>", code); id_of(spelling) != speech.first_code + code)
      fail("{} puts {} at {}, but the audio tokens must follow each other from {}", file, spelling, id_of(spelling),
           speech.first_code);
  }
  if (speech.begin_audio >= speech.first_code) fail("{} does not put <|begin_of_audio|> below the audio tokens", file);
  return speech;
}

// A package has only the Llama's config, the tokens and, unless its attention has no blocks, the tokenizer's config.
void read_facts(const ModelFiles& files, ModelFacts& facts) {
  expect_known_sampling(files);
  if (files.has(kFlowSettings)) check_flow_settings(files.settings(kFlowSettings));
  const Json tokenizer = files.settings_if_present(kTokenizerConfig);
  if (tokenizer)
    check_speech_tokenizer_settings(tokenizer, files.settings_if_present("speech_tokenizer/preprocessor_config.json"));
  const LlamaConfig llama = LlamaConfig::read(files.settings(kLlamaConfig));
  facts.vocabulary = llama.vocabulary;
  facts.context = llama.context;
  facts.speech = read_speech_tokens(files, llama.vocabulary);
  facts.speech.attention_block = read_attention_block(tokenizer);
  // The head's logits are those of end-of-audio, and then of each code.
  facts.tokens = {.eos = {facts.speech.end_audio}, .of_logits = Tokens(1 + kSpeechCodes, facts.speech.end_audio)};
  std::iota(facts.tokens.of_logits.begin() + 1, facts.tokens.of_logits.end(), facts.speech.first_code);
}

void record(ModelFiles& files, Model& model) {
  record_speech_tokenizer(files.checkpoint("speech_tokenizer"), model.add_graph(kTokenizerGraph));
  record_speech_llama(files.checkpoint("llm"), model.facts.speech, model.add_graph(kLlamaGraph));

  files.settings(kFlowSettings);  // Only a package may lack it.
  const Checkpoint& flow = files.checkpoint(kFlowFile);
  record_flow_modulation(flow, model.add_graph(kModulationGraph));
  record_flow_context(flow, model.add_graph(kContextGraph));
  record_flow_velocity(flow, model.add_graph(kVelocityGraph));

  const Checkpoint& hift = files.checkpoint(kHiftFile);
  record_hift_pitch(hift, model.add_graph(kPitchGraph));
  record_hift_source(hift, model.add_graph(kSourceGraph));
  record_hift_filter(hift, model.add_graph(kFilterGraph));
}

// GLM-TTS's download lacks its CAM++. This is the same file, from the makers of CosyVoice.
PinnedFile speaker_network() {
  return {.id = "FunAudioLLM/Fun-CosyVoice3-0.5B-2512",
          .commit = "29e01c4e8d000f4bcd70751be16fa94bf3d85a18",
          .name = "campplus.onnx",
          .size = 28'303'423,
          .sha256 = "a6ac6a63997761ae2997373e2ee1c47040854b4b759ea41ec48e4e42df0f4d73"};
}

// The rows are those of a voice of 5 s and a piece of 10 s.
std::vector<GraphFacts> graph_facts() {
  using enum PrecisionRule;
  std::vector<GraphFacts> graphs = {
      {.name = kTokenizerGraph, .precision = kExact, .usual_rows = 500, .runs_once = true},
      {.name = kLlamaGraph, .precision = kChosen, .usual_rows = 256, .float_head = true},
      {.name = kModulationGraph, .precision = kExact, .usual_rows = 20},
      {.name = kContextGraph, .precision = kExact, .usual_rows = 750},
      {.name = kVelocityGraph, .precision = kSensitive, .usual_rows = 1500},
      {.name = kPitchGraph, .precision = kExact, .usual_rows = 500},
      {.name = kSourceGraph, .precision = kExact, .usual_rows = 240'000},
      {.name = kFilterGraph, .precision = kExact, .usual_rows = 500},
  };
  for (GraphFacts& graph : graphs) graph.file = fs::path(graph.name) / "model.onnx";
  return graphs;
}

}  // namespace

Family glm_tts_family() {
  return {.name = "GLM-TTS",
          .parts = {kFlowFile, kFlowSettings, kHiftFile, "llm", "speech_tokenizer", kTextTokenizerFolder},
          .landmarks = {kFlowFile, kTextTokenizerFolder, fmt::format("{}/model.onnx", kVelocityGraph)},
          .packaged_files = {kLlamaConfig, kTokenizerConfig, fmt::format("{}/tokenizer.model", kTextTokenizerFolder),
                             kAddedTokens},
          .facts = {.task = Task::kSpeak,
                    .graphs = graph_facts(),
                    .usual_positions = 1024,
                    .rank_tokenizer = kTextTokenizerFolder,
                    .companions = {speaker_network()}},
          .read_facts = read_facts,
          .record = record};
}

}  // namespace gloam
