#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/system.h"
#include "cli/commands.h"
#include "tasks/package/package.h"

namespace gloam::cli {
namespace {

// What `describe` returns, or why it cannot. A model without a tokenizer or a template still traces and benchmarks.
template <class Describe>
std::string or_its_problem(const Describe& describe) {
  try {
    return std::string(describe());
  } catch (const Error& error) {
    return fmt::format("unusable: {}", error.what());
  }
}

const char* command_for(const ModelFacts& facts) { return facts.mel_bins > 0 ? "transcribe" : "chat"; }

void describe_package(const fs::path& folder, Terminal& terminal) {
  Package package(folder);
  if (package.purpose().empty()) {
    fail("{} is not a valid package: it needs a {}, or an {} with a pipeline section. gloam may still run its graphs",
         folder.string(), kGenaiConfigFile, kMetadataFile);
  }
  terminal.print_row("folder", folder.string());
  terminal.print_row("package", "valid: " + package.format());
  terminal.print_row("purpose", package.purpose());
  if (const Json record = Json::read_if_present(folder / kRecordFile)) {
    terminal.print_row("architecture", record["architecture"].string());
    terminal.print_row("precision", record["precision"].string());
    if (record["source"])
      terminal.print_row("source", fmt::format("{} at {}", record["source"].string(), record["revision"].string()));
  }
  for (const auto& [name, ids] : package.special_tokens()) {
    const std::string label = name.substr(0, name.rfind("_token_id"));
    const char* replaced = package.takes_request_eos() ? "; a request's list replaces it" : "";
    terminal.print_row(label,
                       fmt::format("{}{}", fmt::join(ids, ", "),
                                   label == "eos" ? fmt::format(" (from {}{})", package.eos_source(), replaced) : ""));
  }
  if (package.purpose() == "generation")
    terminal.print_row("command", or_its_problem([&] { return command_for(package.facts()); }));
}

using Tensors = std::map<std::string, StoredTensor>;

void list_tensors(const Tensors& tensors, Terminal& terminal) {
  for (const auto& [name, tensor] : tensors)
    terminal.print(fmt::format("{}\t{}\t{}\n", on_one_line(name), on_one_line(tensor.type_name), tensor.shape));
}

void describe_weights(const Tensors& tensors, bool present, Terminal& terminal) {
  Index elements = 0;
  std::set<std::string> types;
  for (const auto& [name, tensor] : tensors) {
    elements += tensor.count;
    types.insert(tensor.type_name);
  }
  const std::string stored =
      !present ? "not here; the figures below take them for BF16" : fmt::format("{}", fmt::join(types, ", "));
  terminal.print_row(
      "weights", fmt::format("{} elements in {} tensors ({})", fmt::group_digits(elements), tensors.size(), stored));
}

void describe_streaming(const OpenModel& model, const EngineOptions& options, Terminal& terminal) {
  const Precision precision = options.precision.value_or(kDefaultPrecision);
  const cpu::MemoryNeed need = model.memory_need(precision, kFewestPromptRows);
  const Index budget = memory_budget(model, options);
  const Index room =
      std::clamp<Index>(budget - model.memory_needed(precision, 1) + need.largest_expert, 0, need.all_experts);
  terminal.print_row("drafting", model.model().draft ? "yes" : "no: it has no MTP layer");
  terminal.print_row("resident", fmt::format("{} of weights at {}", format_bytes(need.weights), name_of(precision)));
  terminal.print_row("context cache", fmt::format("{} bytes a token", fmt::group_digits(need.cache_per_position)));
  terminal.print_row(
      "experts", fmt::format("{} on disk, {} in all", fmt::group_digits(need.experts), format_bytes(need.all_experts)));
  terminal.print_row("expert cache",
                     fmt::format("{} of --memory {}, for {}% of them", format_bytes(room), format_bytes(budget),
                                 100 * room / std::max<Index>(need.all_experts, 1)));
  if (model.path().empty()) {
    constexpr double kInt4Share = 4.5 / 16;  // With a scale of 32 bits for 64 codes.
    terminal.print_row(
        "smaller experts",
        fmt::format("{} as FP8, and {} in an int4 container, which needs about the memory of int4 below",
                    format_bytes(need.all_experts / 2),
                    format_bytes(static_cast<Index>(kInt4Share * static_cast<double>(need.all_experts)))));
  }
  if (budget < model.memory_needed(precision, 1))
    terminal.warn(fmt::format("at {}, the model will not start in {}", name_of(precision), format_bytes(budget)));
}

void describe_checkpoint(const OpenModel& model, const EngineOptions& options, Terminal& terminal) {
  const ModelFacts& facts = model.facts();
  const bool present = !model.path().empty();
  for (const std::string& warning : model.model().warnings) terminal.warn(warning);
  if (present) terminal.print_row("path", model.path().string());
  terminal.print_row("architecture", facts.architecture);
  terminal.print_row("command", command_for(facts));
  describe_weights(model.checkpoint()->tensors(), present, terminal);
  terminal.print_row("vocabulary", std::to_string(facts.vocabulary));
  terminal.print_row("context", std::to_string(facts.context));
  terminal.print_row("eos", fmt::format("{}", fmt::join(facts.tokens.eos, ", ")));
  if (present) terminal.print_row("tokenizer", or_its_problem([&] { return model.tokenizer(), "byte-level BPE"; }));
  if (present && facts.mel_bins == 0)
    terminal.print_row("chat format", or_its_problem([&] { return model.chat_format(terminal).name; }));
  if (model.streams_experts()) describe_streaming(model, options, terminal);
  const Index sequences = facts.mel_bins > 0 ? TranscribeOptions().batch : 1;
  for (const Precision precision : {Precision::kInt4, Precision::kInt8, Precision::kBf16, Precision::kF32}) {
    terminal.print_row(
        fmt::format("memory, {}", name_of(precision)),
        (model.streams_experts() ? "at least " : "") + format_bytes(model.memory_needed(precision, sequences)));
  }
  terminal.print_row("available", format_bytes(available_memory()));
}

void describe_speech(const SpeechModel& model, EngineOptions options, Terminal& terminal) {
  terminal.print_row("path", model.path().string());
  terminal.print_row("architecture", kSpeechArchitecture);
  terminal.print_row("command", "speak");
  terminal.print_row("context", std::to_string(model.context()));
  terminal.print_row("audio tokens", fmt::format("from {}; begin {}, end {}", model.tokens().first_code,
                                                 model.tokens().begin_audio, model.tokens().end_audio));
  if (model.is_package()) return terminal.print_row("package", "valid: a graph for each stage");
  describe_weights(model.tensors(), /*present=*/true, terminal);
  for (const Precision precision : {Precision::kInt4, Precision::kInt8, Precision::kBf16, Precision::kF32}) {
    options.precision = precision;
    terminal.print_row(fmt::format("memory, {}", name_of(precision)),
                       format_bytes(speech_memory_needed(model, options)));
  }
  terminal.print_row("available", format_bytes(available_memory()));
}

// Ends a download once it is known to be of a model with experts, which nobody fetches just to look at.
struct ConfigOnly {
  Json config;
};

void stop_at_config(const Json& config) {
  if (read_model_facts(config, {}).family == Family::kGlm5)
    throw ConfigOnly{config};  // NOLINT(bugprone-std-exception-baseclass)
}

}  // namespace

int info_command(const ModelFlags& model, bool lists_tensors, Terminal& terminal) {
  std::optional<OpenModel> opened;
  try {
    const fs::path path = locate_model(model.source, terminal, stop_at_config);
    if (is_speech_model(path)) {
      const SpeechModel speech(path);
      lists_tensors ? list_tensors(speech.tensors(), terminal) : describe_speech(speech, model.engine, terminal);
      return 0;
    }
    if (is_package(path)) return describe_package(path, terminal), 0;
    const auto is_weights = [](const fs::path& file) { return file.extension() == ".safetensors"; };
    if (fs::exists(path / "config.json") && std::ranges::none_of(fs::directory_iterator(path), is_weights))
      stop_at_config(Json::read(path / "config.json"));
    opened.emplace(path);
  } catch (const ConfigOnly& found) {
    opened.emplace(found.config);
  }
  if (!lists_tensors) return describe_checkpoint(*opened, model.engine, terminal), 0;
  list_tensors(opened->checkpoint()->tensors(), terminal);
  return 0;
}

}  // namespace gloam::cli
