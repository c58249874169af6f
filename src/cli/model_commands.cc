// The commands that are about a model itself: pull, export, convert, trace and bench.

#include <nlohmann/json.hpp>

#include "audio/ffmpeg/media.h"
#include "base/error.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/overwrite_guard.h"
#include "tasks/benchmark.h"
#include "tasks/convert.h"
#include "tasks/speak/speech_benchmark.h"
#include "tasks/trace.h"
#include "weights/safetensors.h"

namespace gloam::cli {
namespace {

int bench_speech(const SpeechModel& model, const EngineOptions& options, const BenchFlags& flags, Terminal& terminal) {
  nlohmann::ordered_json result;
  for (const auto& [stage, seconds] : measure_speech(model, options, flags.options.repeats, terminal)) {
    result[stage + "_s"] = seconds;
    if (!flags.json) terminal.print_row(stage, fmt::format("{:.2f} s", seconds));
  }
  if (flags.json) terminal.print(result.dump() + "\n");
  return 0;
}

}  // namespace

int pull_command(const ModelFlags& model, Terminal& terminal) {
  terminal.print(pull_model(model.source, terminal).string() + "\n");
  return 0;
}

int export_command(const ModelFlags& model, const ExportFlags& flags, Terminal& terminal) {
  ExportOptions options = flags.options;
  options.precisions.weights = model.engine.precision.value_or(kDefaultPrecision);
  options.flow_precision = model.engine.flow_precision;
  options.threads = model.engine.threads;
  export_package(model.source, flags.output, options, terminal);
  terminal.print(flags.output + "\n");
  return 0;
}

int convert_command(const ModelFlags& model, const std::string& output, Terminal& terminal) {
  convert_to_container(model.source, output, model.engine.threads, terminal);
  terminal.print(output + "\n");
  return 0;
}

int trace_command(const ModelFlags& model, const TraceFlags& flags, Terminal& terminal) {
  if (is_terminal(flags.output)) fail<UsageError>("a trace is not text; give -o a file or a pipe");
  const auto audio = flags.audio.empty() ? nullptr : open_media(flags.audio, terminal);
  const OverwriteGuard guard({flags.output});
  guard.protect(flags.audio, "the recording");
  const fs::path path = locate_model(model.source, terminal);
  guard.protect_model(path);
  write_safetensors(flags.output, is_speech_model(path)
                                      ? trace_voice(SpeechModel(path), model.engine, flags.ids, audio.get(), terminal)
                                      : trace(OpenModel(path), model.engine, flags.ids, audio.get(), terminal));
  return 0;
}

int bench_command(const ModelFlags& model, const BenchFlags& flags, Terminal& terminal) {
  const fs::path path = locate_model(model.source, terminal);
  if (is_speech_model(path)) return bench_speech(SpeechModel(path), model.engine, flags, terminal);
  const OpenModel opened(path);
  const Speeds speeds = measure_speeds(opened, model.engine, flags.options, terminal);
  const std::string_view precision =
      opened.checkpoint() != nullptr ? name_of(model.engine.precision.value_or(kDefaultPrecision)) : "as exported";
  const std::array stages = {std::pair("prefill", speeds.prefill), std::pair("decode", speeds.decode)};
  if (flags.json) {
    nlohmann::ordered_json result = {{"model", repair_utf8(model.source.model)},
                                     {"device", model.engine.device},
                                     {"precision", precision},
                                     {"threads", speeds.threads},
                                     {"instruction_set", speeds.instruction_set},
                                     {"load_s", speeds.load_seconds},
                                     {"encoder_s", nullptr}};
    if (speeds.encoder) result["encoder_s"] = speeds.encoder->seconds;
    for (const auto& [name, speed] : stages) {
      if (!speed) continue;
      result[fmt::format("{}_tokens", name)] = speed->tokens;
      result[fmt::format("{}_tok_s", name)] = speed->tokens_per_second();
      result[fmt::format("{}_expert_bytes", name)] = speed->traffic.bytes_read;
    }
    terminal.print(result.dump() + "\n");
    return 0;
  }
  terminal.print_row("setting", fmt::format("{}, {}, {} threads, {}", model.engine.device, precision, speeds.threads,
                                            speeds.instruction_set));
  terminal.print_row("load", fmt::format("{:.2f} s", speeds.load_seconds));
  if (speeds.encoder) terminal.print_row("encoder", fmt::format("{:.3f} s for 30 s of audio", speeds.encoder->seconds));
  for (const auto& [name, speed] : stages) {
    if (!speed) continue;
    const std::string reading =
        opened.streams_experts() ? fmt::format(", reading {} of experts", format_bytes(speed->traffic.bytes_read)) : "";
    terminal.print_row(name,
                       fmt::format("{:.1f} tokens/s over {}{}", speed->tokens_per_second(), speed->tokens, reading));
  }
  return 0;
}

}  // namespace gloam::cli
