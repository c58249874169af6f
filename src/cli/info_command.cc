#include <fmt/ranges.h>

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

void describe_checkpoint(const fs::path& folder, Terminal& terminal) {
  const OpenModel opened(folder);
  const ModelFacts& facts = opened.facts();
  const auto& tensors = opened.checkpoint()->tensors();
  Index parameters = 0;
  std::set<std::string> types;
  for (const auto& [name, tensor] : tensors) {
    parameters += tensor.count;
    types.insert(tensor.type_name);
  }
  terminal.print_row("folder", folder.string());
  terminal.print_row("architecture", facts.architecture);
  terminal.print_row("command", command_for(facts));
  terminal.print_row("weights", fmt::format("{} elements in {} tensors ({})", fmt::group_digits(parameters),
                                            tensors.size(), fmt::join(types, ", ")));
  terminal.print_row("vocabulary", std::to_string(facts.vocabulary));
  terminal.print_row("context", std::to_string(facts.context));
  terminal.print_row("eos", fmt::format("{}", fmt::join(facts.tokens.eos, ", ")));
  terminal.print_row("tokenizer", or_its_problem([&] { return Tokenizer::read(folder), "byte-level BPE"; }));
  if (facts.mel_bins == 0)
    terminal.print_row("chat format", or_its_problem([&] { return chat_format_of(folder).name; }));
  const Index sequences = facts.mel_bins > 0 ? TranscribeOptions().batch : 1;
  for (const Precision precision : {Precision::kInt4, Precision::kInt8, Precision::kBf16, Precision::kF32}) {
    terminal.print_row(fmt::format("memory, {}", name_of(precision)),
                       format_bytes(opened.memory_needed(precision, sequences)));
  }
  terminal.print_row("available", format_bytes(available_memory()));
}

}  // namespace

int info_command(const ModelFlags& model, Terminal& terminal) {
  const fs::path folder = locate_model(model.source, terminal);
  is_package(folder) ? describe_package(folder, terminal) : describe_checkpoint(folder, terminal);
  return 0;
}

}  // namespace gloam::cli
