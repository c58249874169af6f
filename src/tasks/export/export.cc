#include "tasks/export/export.h"

#include <nlohmann/json.hpp>
#include <set>

#include "audio/log_mel.h"
#include "base/atomic_folder.h"
#include "base/error.h"
#include "base/system.h"

#include "tasks/export/genai_config.h"
#include "tasks/export/metadata.h"
#include "tasks/package/package.h"
#include "tasks/speak/stages.h"
#include "text/tokenizer.h"
#include "weights/hub/hub.h"
#include "weights/side_files.h"

namespace gloam {
namespace {

// Raise it when a package of the earlier form would be misread, and go on reading that form.
constexpr int kPackageFormat = 1;
constexpr std::array kTokenizerFiles = {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja"};
constexpr std::array kSettingsFiles = {"processor_config.json", "preprocessor_config.json", "generation_config.json"};

void expect_exportable(const Json& config, Runtime runtime) {
  const Json text = config["text_config"].otherwise(config);
  for (const char* key : {"n_routed_experts", "num_local_experts", "num_experts"}) {
    if (text[key].number_or(0) <= 1) continue;
    const std::vector<Json> classes = config["architectures"].items();
    fail("{} is a mixture-of-experts model, which gloam does not export",
         (classes.empty() ? config["model_type"] : classes[0]).string());
  }
  const ModelFacts facts = read_model_facts(config, {});
  if (runtime == Runtime::kOrtGenai) genai_type(facts);
}

// Relative to the folder, and without the folders themselves.
std::set<std::string> files_in(const fs::path& folder) {
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_symlink() || !entry.is_directory()) names.insert(entry.path().lexically_relative(folder));
  }
  return names;
}

void expect_replaceable(const fs::path& destination) {
  if (!fs::exists(destination) || (fs::is_directory(destination) && fs::is_empty(destination))) return;
  if (!fs::exists(destination / kRecordFile)) {
    fail("{} already holds something other than a package of gloam's; choose another -o", destination.string());
  }
  std::set<std::string> foreign = files_in(destination);
  foreign.erase(kRecordFile);
  for (const Json& name : Json::read(destination / kRecordFile)["files"].items()) foreign.erase(name.string());
  if (foreign.empty()) return;
  fail("{} also holds {}, which gloam did not write; move that away, or choose another -o", destination.string(),
       *foreign.begin());
}

// transformers' names for the settings of the log-mel front end.
Document audio_processor(const ModelFacts& facts) {
  return {{"feature_extractor_type", "WhisperFeatureExtractor"},
          {"feature_size", facts.mel_bins},
          {"sampling_rate", kSampleRate},
          {"n_fft", kFrameSamples},
          {"hop_length", kHopSamples},
          {"chunk_length", kWindowSamples / kSampleRate},
          {"n_samples", kWindowSamples},
          {"nb_max_frames", kWindowFrames},
          {"padding_side", "right"},
          {"padding_value", 0.0},
          {"dither", 0.0},
          {"return_attention_mask", facts.family == Family::kGlmAsr}};
}

TokenizerFiles copy_side_files(const fs::path& source, const fs::path& package, Watcher& watcher) {
  const auto copy = [&](const char* name) {
    if (fs::exists(source / name)) copy_side_file(source / name, package / name);
    return fs::exists(source / name);
  };
  std::ranges::for_each(kSettingsFiles, copy);
  TokenizerFiles tokenizer;
  std::ranges::copy_if(kTokenizerFiles, std::back_inserter(tokenizer.names), copy);
  try {
    tokenizer.vocabulary = Tokenizer::read(source).size();
  } catch (const Error& error) {
    watcher.warn(fmt::format("the package will not describe its tokenizer: {}", error.what()));
  }
  return tokenizer;
}

void write_json(const fs::path& path, const Document& document) { write_file(path, document.dump(2) + "\n"); }

using Properties = std::map<std::string, std::string>;

// Has `write` fill a draft, adds gloam's record of it, and puts it in place.
void publish(
    const fs::path& source, const std::string& architecture, const fs::path& destination, const ExportOptions& options,
    Watcher& watcher,
    const std::function<void(const fs::path& package, const Properties& properties, ThreadPool& pool)>& write) {
  Document record = {
      {"format", kPackageFormat}, {"architecture", architecture}, {"precision", name_of(options.precisions.weights)}};
  Properties properties;
  if (const auto origin = snapshot_origin(source)) {
    properties = {{"source", origin->id}, {"revision", origin->commit}};
    record.update(properties);
  }
  AtomicFolder output(destination, watcher);
  ThreadPool pool(thread_count(options.threads));
  write(output.draft(), properties, pool);
  record["files"] = files_in(output.draft());
  write_json(output.draft() / kRecordFile, record);
  watcher.poll();
  expect_replaceable(destination);  // Minutes may have passed.
  output.commit();
}

void export_speech(const fs::path& folder, bool offline, const fs::path& destination, const ExportOptions& options,
                   Watcher& watcher) {
  if (options.runtime == Runtime::kOrtGenai)
    fail<UsageError>("onnxruntime-genai does not load GLM-TTS; leave out --runtime");
  if (options.precisions.embedding || options.precisions.head || options.precisions.asymmetric)
    fail<UsageError>("GLM-TTS takes only --precision and --flow-precision");
  const SpeechModel model(folder);
  if (model.is_package()) fail<UsageError>("{} is a package already; export its checkpoint instead", folder.string());
  const fs::path speaker_network = locate_speaker_network(folder, offline, watcher);
  const fs::path tokenizer = kSpeechTokenizerFolder;
  const std::array side_files = {fs::path("llm/config.json"), fs::path("speech_tokenizer/config.json"),
                                 tokenizer / "tokenizer.model", tokenizer / "tokenizer_config.json"};
  expect_copyable(speaker_network);
  for (const fs::path& name : side_files) expect_copyable(folder / name);
  publish(folder, kSpeechArchitecture, destination, options, watcher,
          [&](const fs::path& package, const Properties& properties, ThreadPool& pool) {
            for (const Stage stage : kStages)
              write_stage(model, stage, {options.precisions.weights, options.flow_precision}, properties, package, pool,
                          watcher);
            copy_side_file(speaker_network, package / kSpeakerNetworkFile);
            make_folders(package / tokenizer);
            for (const fs::path& name : side_files) copy_side_file(folder / name, package / name);
          });
}

}  // namespace

Components write_graphs(const Model& model, onnx::Lowering lowering, const fs::path& folder, ThreadPool& pool,
                        Watcher& watcher) {
  const GraphFiles files = graph_files(model.facts.family);
  Components components;
  const auto write = [&](const Graph& graph, const fs::path& file) {
    // Where audio rows go into the prompt, those of the padding must stay out.
    lowering.drops_padding = model.embedding && file == files.encoder;
    lowering.decoder =
        lowering.cross_keys == onnx::CrossKeys::kFromEncoder && file == files.encoder ? &model.decoder : nullptr;
    components[graph.name()] = {file, onnx::lower(graph, lowering, folder / file, pool, watcher)};
  };
  if (model.encoder) write(*model.encoder, files.encoder);
  if (model.embedding) write(*model.embedding, files.embedding);
  write(model.decoder, files.decoder);
  return components;
}

void export_package(const ModelSource& source, const fs::path& destination, const ExportOptions& options,
                    Watcher& watcher) {
  expect_replaceable(destination);
  const auto check = [&](const Json& config) { expect_exportable(config, options.runtime); };
  // One commit's folder, so every file that follows is of one revision.
  const fs::path folder = locate_model(source, watcher, check);
  if (is_speech_model(folder)) return export_speech(folder, source.offline, destination, options, watcher);
  if (is_package(folder)) fail<UsageError>("{} is a package already; export its checkpoint instead", folder.string());
  if (fs::exists(folder / "config.json")) check(Json::read(folder / "config.json"));
  const Checkpoint checkpoint(folder);
  check(checkpoint.config());
  if (checkpoint.gguf_settings())
    fail<UsageError>("a GGUF file has no tokenizer files for a package; export its source checkpoint");
  const Model model = describe_model(checkpoint);
  const ModelFacts& facts = model.facts;
  if (facts.tokens.eos.empty())
    fail("{} states no eos_token_id, so a package could not stop; add it to generation_config.json", folder.string());
  for (const auto& names : {kSettingsFiles, kTokenizerFiles}) {
    for (const char* name : names) expect_copyable(folder / name);
  }

  onnx::Lowering lowering{options.precisions};
  if (options.runtime == Runtime::kOrtGenai && model.encoder) lowering.cross_keys = onnx::CrossKeys::kFromEncoder;
  publish(folder, facts.architecture, destination, options, watcher,
          [&](const fs::path& package, const Properties& properties, ThreadPool& pool) {
            lowering.properties = properties;
            Components components = write_graphs(model, lowering, package, pool, watcher);
            const TokenizerFiles tokenizer = copy_side_files(folder, package, watcher);
            if (model.encoder) write_json(package / "audio_processor.json", audio_processor(facts));
            if (options.runtime == Runtime::kOrtGenai) {
              write_json(package / kGenaiConfigFile, genai_config(facts, checkpoint.config(), components));
              if (model.encoder) write_json(package / "audio_processor_config.json", genai_audio_processor(facts));
            } else {
              add_policies(package, components);
              write_file(package / kMetadataFile, to_yaml(inference_metadata(facts, components, tokenizer)));
            }
          });
}

}  // namespace gloam
