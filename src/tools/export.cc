#include "tools/export.h"

#include <nlohmann/json.hpp>
#include <set>

#include "audio/log_mel.h"
#include "base/atomic_folder.h"
#include "base/error.h"
#include "base/system.h"

#include "models/registry.h"
#include "runtime/open_model.h"
#include "runtime/options.h"
#include "runtime/package/package.h"
#include "tasks/model_tokenizer.h"
#include "tools/package/genai_config.h"
#include "tools/package/metadata.h"
#include "weights/hub/hub.h"
#include "weights/side_files.h"

namespace gloam {
namespace {

// Raise it when a package of the earlier form would be misread, and go on reading that form.
constexpr int kPackageFormat = 1;
constexpr std::array kTokenizerFiles = {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja"};
constexpr std::array kSettingsFiles = {"processor_config.json", "preprocessor_config.json", "generation_config.json"};

void expect_readable(const ModelFacts& facts, const std::string& type, PackageReader reader) {
  if (reader == PackageReader::kOrtGenai && facts.genai_type.empty())
    fail<UsageError>("onnxruntime-genai has no model type {}, so it cannot load this model. Leave out --runtime", type);
}

[[noreturn]] void refuse_gguf() {
  fail<UsageError>("a GGUF file has no tokenizer files for a package; export its source checkpoint");
}

void expect_exportable(const Json& config, PackageReader reader) {
  const Json text = config["text_config"].otherwise(config);
  for (const char* key : {"n_routed_experts", "num_local_experts", "num_experts"}) {
    if (text[key].number_or(0) <= 1) continue;
    const std::vector<Json> classes = config["architectures"].items();
    fail("{} is a mixture-of-experts model, which gloam does not export",
         (classes.empty() ? config["model_type"] : classes[0]).string());
  }
  const ModelFacts facts = read_facts(config);
  expect_readable(facts, config["model_type"].string_or(facts.architecture), reader);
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
Document audio_processor(const AudioFacts& audio) {
  return {{"feature_extractor_type", "WhisperFeatureExtractor"},
          {"feature_size", audio.mel_bins},
          {"sampling_rate", kSampleRate},
          {"n_fft", kFrameSamples},
          {"hop_length", kHopSamples},
          {"chunk_length", kWindowSamples / kSampleRate},
          {"n_samples", kWindowSamples},
          {"nb_max_frames", kWindowFrames},
          {"padding_side", "right"},
          {"padding_value", 0.0},
          {"dither", 0.0},
          {"return_attention_mask", !audio.cross_attends()}};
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

Components write_graphs(const OpenModel& model, const ExportOptions& options, const Properties& properties,
                        const fs::path& package, Watcher& watcher) {
  ThreadPool pool(thread_count(options.threads));
  const RuntimeOptions chosen{options.precisions.weights, options.flow_precision};
  const std::optional<AudioFacts>& audio = model.facts().audio;
  Components components;
  for (const GraphFacts& graph : model.facts().graphs) {
    onnx::Lowering lowering{.precisions = options.precisions, .properties = properties};
    lowering.precisions.weights = chosen.precision_of(graph, Precision::kF32);
    if (options.reader == PackageReader::kOrtGenai && audio) {
      lowering.cross_keys = onnx::CrossKeys::kFromEncoder;
      if (graph.name == audio->encoder) lowering.decoder = model.graph(kDecoderGraph);
    }
    components[graph.name] = {graph.file, onnx::lower(*model.graph(graph.name), onnx::adapted_to(graph, lowering),
                                                      package / graph.file, pool, watcher)};
  }
  return components;
}

// What goes into a package beside its graphs. Making one checks all that it can, and it then writes the files.
using SideFiles = std::function<void(const fs::path& package, Components& components)>;

// A model in parts gets its small files and its companions. No other program has a format for it.
SideFiles files_of_parts(const OpenModel& model, const Family& family, const ExportOptions& options, bool offline,
                         Watcher& watcher) {
  expect_readable(model.facts(), model.facts().architecture, options.reader);
  if (options.precisions.embedding || options.precisions.head || options.precisions.asymmetric)
    fail<UsageError>("{} takes only --precision and --flow-precision", family.name);
  read_tokenizer(model);
  std::map<fs::path, fs::path> sources;
  for (const std::string& name : family.packaged_files) sources[name] = model.path() / name;
  for (const PinnedFile& companion : model.facts().companions)
    sources[companion.name] = locate_companion(model.path(), companion, offline, watcher);
  for (const auto& [name, source] : sources) expect_copyable(source);
  return [sources](const fs::path& package, Components& /*components*/) {
    for (const auto& [name, source] : sources) {
      make_folders((package / name).parent_path());
      copy_side_file(source, package / name);
    }
  };
}

// Any other gets its tokenizer, its settings, and the metadata that drives its generation loop.
SideFiles files_for_reader(const OpenModel& model, PackageReader reader, Watcher& watcher) {
  expect_exportable(model.files().config(), reader);
  if (model.gguf_settings()) refuse_gguf();
  if (model.facts().tokens.eos.empty()) {
    fail("{} states no eos_token_id, so a package could not stop; add it to generation_config.json",
         model.path().string());
  }
  for (const auto& names : {kSettingsFiles, kTokenizerFiles}) {
    for (const char* name : names) expect_copyable(model.path() / name);
  }
  return [&model, reader, &watcher](const fs::path& package, Components& components) {
    const ModelFacts& facts = model.facts();
    const TokenizerFiles tokenizer = copy_side_files(model.path(), package, watcher);
    if (facts.audio) write_json(package / "audio_processor.json", audio_processor(*facts.audio));
    if (reader == PackageReader::kOrtGenai) {
      write_json(package / kGenaiConfigFile, genai_config(facts, model.files().config(), components));
      if (facts.audio) write_json(package / "audio_processor_config.json", genai_audio_processor(*facts.audio));
    } else {
      add_policies(package, components);
      write_file(package / kMetadataFile, to_yaml(inference_metadata(facts, components, tokenizer)));
    }
  };
}

}  // namespace

void export_package(const ModelSource& source, const fs::path& destination, const ExportOptions& options,
                    Watcher& watcher) {
  expect_replaceable(destination);
  const auto check = [&](const Json& config) { expect_exportable(config, options.reader); };
  if (names_a_network(source)) fail<UsageError>("{} is ONNX already", source.model);
  if (names_a_gguf(source)) refuse_gguf();
  // One commit's folder, so every file that follows is of one revision.
  const fs::path folder = locate_model(source, watcher, Task::kNone, check);
  const Family* in_parts = fs::is_directory(folder) ? family_of_parts(StoredFiles(folder)) : nullptr;
  const auto expect_checkpoint = [&](bool is_package) {
    if (is_package) fail<UsageError>("{} is a package already; export its checkpoint instead", folder.string());
  };
  if (in_parts == nullptr) {
    expect_checkpoint(is_package(folder));
    if (fs::exists(folder / "config.json")) check(Json::read(folder / "config.json"));
  }
  const OpenModel model(folder);
  expect_checkpoint(model.is_package());
  const SideFiles write_side_files = in_parts != nullptr
                                         ? files_of_parts(model, *in_parts, options, source.offline, watcher)
                                         : files_for_reader(model, options.reader, watcher);

  Document record = {{"format", kPackageFormat},
                     {"architecture", model.facts().architecture},
                     {"precision", name_of(options.precisions.weights)}};
  Properties properties;
  if (const auto origin = snapshot_origin(folder)) {
    properties = {{"source", origin->id}, {"revision", origin->commit}};
    record.update(properties);
  }
  AtomicFolder output(destination, watcher);
  Components components = write_graphs(model, options, properties, output.draft(), watcher);
  write_side_files(output.draft(), components);
  record["files"] = files_in(output.draft());
  write_json(output.draft() / kRecordFile, record);
  watcher.poll();
  expect_replaceable(destination);  // Minutes may have passed.
  output.commit();
}

}  // namespace gloam
