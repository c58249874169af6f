#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/system.h"
#include "cli/commands.h"
#include "models/registry.h"
#include "runtime/package/package.h"
#include "tasks/model_tokenizer.h"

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
    terminal.print_row("command", or_its_problem([&] { return name_of(package.facts().task); }));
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

void describe_streaming(const OpenModel& model, const MemoryPlan& plan, Precision precision, Terminal& terminal) {
  const MemoryNeed need = plan.least_need();
  const Index budget = plan.budget();
  const Index room = std::clamp<Index>(budget - plan.least_bytes() + need.largest_expert, 0, need.all_experts);
  terminal.print_row(
      "experts",
      plan.holds_experts()
          ? fmt::format("{} in memory, {} in all", fmt::group_digits(need.experts), format_bytes(need.resident_experts))
          : fmt::format("{} on disk, {} in all", fmt::group_digits(need.experts), format_bytes(need.all_experts)));
  if (!plan.holds_experts())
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
  if (budget < plan.least_bytes())
    terminal.warn(fmt::format("at {}, the model will not start in {}", name_of(precision), format_bytes(budget)));
}

void describe_split(const OpenModel& model, const MemoryPlan& plan, const RuntimeOptions& options, Terminal& terminal) {
  const MemoryNeed need = plan.least_gpu_need();
  const Index sequences = model.facts().audio ? options.batch : 1;
  terminal.print_row("on the GPU", fmt::format("{} of weights at {}", format_bytes(need.weights),
                                               name_of(options.chosen_precision())));
  terminal.print_row("context cache", fmt::format("{} bytes a token", fmt::group_digits(need.cache_per_position)));
  if (plan.experts_on_gpu()) {
    terminal.print_row("experts", fmt::format("{} on the GPU, {} in all", fmt::group_digits(need.experts),
                                              format_bytes(need.resident_experts)));
  } else if (model.facts().has_experts) {
    terminal.print_row("on the CPU", "the experts, which do not fit on the GPU");
    describe_streaming(model, plan, options.chosen_precision(), terminal);
  }
  for (const Precision precision : {Precision::kInt4, Precision::kInt8, Precision::kBf16, Precision::kF32}) {
    terminal.print_row(fmt::format("GPU, {}", name_of(precision)),
                       format_bytes(plan.at(precision).least_gpu_bytes(sequences)) +
                           (model.facts().has_experts ? ", without experts" : ""));
  }
  terminal.print_row("available", format_bytes(plan.gpu_budget().value_or(0)) + " on the GPU");
  if (plan.least_gpu_bytes() > plan.gpu_budget().value_or(0))
    terminal.warn(fmt::format("at {}, the model will not start on this GPU", name_of(options.chosen_precision())));
}

void describe_memory(const OpenModel& model, const RuntimeOptions& options, Terminal& terminal) {
  const ModelFacts& facts = model.facts();
  const Device device(options, /*for_package=*/false);
  const MemoryPlan plan(model, device.backend(), options);
  if (facts.has_experts)
    terminal.print_row("drafting", model.graph(kDraftGraph) != nullptr ? "yes" : "by lookup only: it has no MTP layer");
  if (plan.gpu_budget()) return describe_split(model, plan, options, terminal);
  if (plan.least_need().weights == 0) return;  // The back end cannot foresee its memory.
  if (facts.has_experts) {
    const MemoryNeed need = plan.least_need();
    terminal.print_row("resident", fmt::format("{} of weights at {}", format_bytes(need.weights),
                                               name_of(options.chosen_precision())));
    terminal.print_row("context cache", fmt::format("{} bytes a token", fmt::group_digits(need.cache_per_position)));
    describe_streaming(model, plan, options.chosen_precision(), terminal);
  }
  const Index sequences = facts.audio ? options.batch : 1;
  for (const Precision precision : {Precision::kInt4, Precision::kInt8, Precision::kBf16, Precision::kF32}) {
    terminal.print_row(
        fmt::format("memory, {}", name_of(precision)),
        (facts.has_experts ? "at least " : "") + format_bytes(plan.at(precision).least_bytes(sequences)));
  }
  terminal.print_row("available", format_bytes(available_memory()));
}

void describe_opened(const OpenModel& model, const RuntimeOptions& options, Terminal& terminal) {
  const ModelFacts& facts = model.facts();
  const bool present = !model.path().empty();
  for (const std::string& warning : model.warnings()) terminal.warn(warning);
  if (facts.task == Task::kSpeak) read_tokenizer(model);  // It can do nothing without.
  if (present) terminal.print_row("path", model.path().string());
  terminal.print_row("architecture", facts.architecture);
  terminal.print_row("command", name_of(facts.task));
  if (!model.is_package()) describe_weights(model.tensors(), present, terminal);
  terminal.print_row("vocabulary", std::to_string(facts.vocabulary));
  terminal.print_row("context", std::to_string(facts.context));
  if (facts.task == Task::kSpeak) {
    terminal.print_row("audio tokens", fmt::format("from {}; begin {}, end {}", facts.speech.first_code,
                                                   facts.speech.begin_audio, facts.speech.end_audio));
  } else {
    terminal.print_row("eos", fmt::format("{}", fmt::join(facts.tokens.eos, ", ")));
    if (present)
      terminal.print_row("tokenizer", or_its_problem([&] { return read_tokenizer(model), "byte-level BPE"; }));
  }
  if (present && facts.task == Task::kChat)
    terminal.print_row("chat format", or_its_problem([&] { return ChatModel(model, "", terminal).describe_format(); }));
  model.is_package() ? terminal.print_row("package", "valid: a graph for each stage")
                     : describe_memory(model, options, terminal);
}

void describe_voice(const OpenModel& model, const LoadOptions& load, Terminal& terminal) {
  const SpeakerFacts facts = open_synthesizer(model, {.source = load.source}, terminal)->facts();
  terminal.print_row("path", model.path().string());
  terminal.print_row("architecture", model.facts().architecture);
  terminal.print_row("command", name_of(model.facts().task));
  terminal.print_row("language", facts.languages.front());
  terminal.print_row("sample rate", fmt::format("{} Hz", facts.rate));
  if (!facts.names.empty()) terminal.print_row("voices", fmt::format("{}", fmt::join(facts.names, ", ")));
}

// Ends a download once it is known to be of a model with experts, which nobody fetches just to look at.
struct ConfigOnly {
  Json config;
};

void stop_at_config(const Json& config) {
  if (read_facts(config).has_experts) throw ConfigOnly{config};  // NOLINT(bugprone-std-exception-baseclass)
}

}  // namespace

int devices_command(Terminal& terminal) {
  for (const auto& [name, description] : list_devices(terminal)) terminal.print_row(name, description);
  return 0;
}

int info_command(const LoadOptions& model, bool lists_tensors, Terminal& terminal) {
  std::optional<OpenModel> opened;
  try {
    ModelSource source = model.source;
    source.leaves_shards = true;
    const fs::path path = locate_model(source, terminal, Task::kNone, stop_at_config);
    if (is_network_file(path)) return describe_voice(OpenModel(path), model, terminal), 0;
    const bool in_parts = fs::is_directory(path) && family_of_parts(StoredFiles(path)) != nullptr;
    if (!in_parts && is_package(path)) return describe_package(path, terminal), 0;
    const auto is_weights = [](const fs::path& file) { return file.extension() == ".safetensors"; };
    if (!in_parts && fs::exists(path / "config.json") && std::ranges::none_of(fs::directory_iterator(path), is_weights))
      stop_at_config(Json::read(path / "config.json"));
    opened.emplace(path);
  } catch (const ConfigOnly& found) {
    opened.emplace(found.config);
  }
  if (!lists_tensors) return describe_opened(*opened, model.runtime, terminal), 0;
  list_tensors(opened->tensors(), terminal);
  return 0;
}

}  // namespace gloam::cli
