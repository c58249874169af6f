// The commands that are about a model itself: pull, info, trace and bench.
#include <fmt/ranges.h>

#include <set>

#include "audio/ffmpeg/media.h"
#include "base/error.h"
#include "base/system.h"
#include "cli/commands.h"
#include "tasks/benchmark.h"
#include "tasks/trace.h"

namespace gloam::cli {
namespace {

void print_row(Terminal& terminal, std::string_view label, std::string_view value) {
  terminal.print(fmt::format("{:<16}{}\n", label, value));
}

// What `describe` returns, or why it cannot. A model without a tokenizer or a template still traces and benchmarks.
template <class Describe>
std::string or_its_problem(const Describe& describe) {
  try {
    return std::string(describe());
  } catch (const Error& error) {
    return fmt::format("unusable: {}", error.what());
  }
}

}  // namespace

int pull_command(const ModelFlags& model, Terminal& terminal) {
  terminal.print(pull_model(model.source, terminal).string() + "\n");
  return 0;
}

int info_command(const ModelFlags& model, Terminal& terminal) {
  const OpenModel opened(locate_model(model.source, terminal));
  const ModelFacts& facts = opened.facts();
  Index parameters = 0;
  std::set<std::string> types;
  for (const auto& [name, tensor] : opened.checkpoint().tensors()) {
    parameters += tensor.count;
    types.insert(tensor.type_name);
  }
  print_row(terminal, "folder", opened.folder().string());
  print_row(terminal, "architecture", facts.architecture);
  print_row(terminal, "command", facts.mel_bins > 0 ? "transcribe" : "chat");
  print_row(terminal, "weights",
            fmt::format("{} elements in {} tensors ({})", fmt::group_digits(parameters),
                        opened.checkpoint().tensors().size(), fmt::join(types, ", ")));
  print_row(terminal, "vocabulary", std::to_string(facts.vocabulary));
  print_row(terminal, "context", std::to_string(facts.context));
  print_row(terminal, "eos", fmt::format("{}", fmt::join(facts.tokens.eos, ", ")));
  print_row(terminal, "tokenizer", or_its_problem([&] { return Tokenizer::read(opened.folder()), "byte-level BPE"; }));
  if (facts.mel_bins == 0)
    print_row(terminal, "chat format", or_its_problem([&] { return chat_format_of(opened.folder()).name; }));
  const Index sequences = facts.mel_bins > 0 ? TranscribeOptions().batch : 1;
  for (const Precision precision : {Precision::kInt4, Precision::kInt8, Precision::kBf16, Precision::kF32}) {
    print_row(terminal, fmt::format("memory, {}", name_of(precision)),
              format_bytes(opened.memory_needed(precision, sequences)));
  }
  print_row(terminal, "available", format_bytes(available_memory()));
  return 0;
}

int trace_command(const ModelFlags& model, const TraceFlags& flags, Terminal& terminal) {
  const auto audio = flags.audio.empty() ? nullptr : open_media(flags.audio, terminal);
  const OpenModel opened(locate_model(model.source, terminal));
  write_safetensors(flags.output, trace(opened, model.engine, flags.ids, audio.get(), terminal));
  return 0;
}

int bench_command(const ModelFlags& model, const BenchFlags& flags, Terminal& terminal) {
  const OpenModel opened(locate_model(model.source, terminal));
  const Speeds speeds = measure_speeds(opened, model.engine, flags.options, terminal);
  const std::string_view precision = name_of(model.engine.precision);
  if (flags.json) {
    const auto figure = [](std::optional<double> value) { return value ? fmt::format("{:.6g}", *value) : "null"; };
    terminal.print(fmt::format(
        R"({{"model":{},"device":{},"precision":"{}","threads":{},"instruction_set":"{}","load_s":{},"encoder_s":{},)"
        R"("prefill_tokens":{},"prefill_tok_s":{},"decode_tokens":{},"decode_tok_s":{}}})"
        "\n",
        json_string(model.source.model), json_string(model.engine.device), precision, speeds.threads,
        speeds.instruction_set, figure(speeds.load_seconds), figure(speeds.encoder_seconds), speeds.prefill_tokens,
        figure(speeds.prefill_tokens_per_second), speeds.decode_tokens, figure(speeds.decode_tokens_per_second)));
    return 0;
  }
  print_row(
      terminal, "setting",
      fmt::format("{}, {}, {} threads, {}", model.engine.device, precision, speeds.threads, speeds.instruction_set));
  print_row(terminal, "load", fmt::format("{:.2f} s", speeds.load_seconds));
  if (const auto seconds = speeds.encoder_seconds)
    print_row(terminal, "encoder", fmt::format("{:.3f} s for 30 s of audio", *seconds));
  const auto print_rate = [&](std::string_view stage, std::optional<double> rate, Index tokens) {
    if (rate) print_row(terminal, stage, fmt::format("{:.1f} tokens/s over {}", *rate, tokens));
  };
  print_rate("prefill", speeds.prefill_tokens_per_second, speeds.prefill_tokens);
  print_rate("decode", speeds.decode_tokens_per_second, speeds.decode_tokens);
  return 0;
}

}  // namespace gloam::cli
