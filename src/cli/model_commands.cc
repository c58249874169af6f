// The commands that are about a model itself: pull, export, trace and bench.

#include "audio/ffmpeg/media.h"
#include "base/error.h"
#include "cli/commands.h"
#include "tasks/benchmark.h"
#include "tasks/trace.h"

namespace gloam::cli {
int pull_command(const ModelFlags& model, Terminal& terminal) {
  terminal.print(pull_model(model.source, terminal).string() + "\n");
  return 0;
}

int export_command(const ModelFlags& model, const ExportFlags& flags, Terminal& terminal) {
  ExportOptions options = flags.options;
  options.precisions.weights = model.engine.precision.value_or(kDefaultPrecision);
  options.threads = model.engine.threads;
  export_package(model.source, flags.output, options, terminal);
  terminal.print(flags.output + "\n");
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
  const std::string_view precision =
      opened.checkpoint() != nullptr ? name_of(model.engine.precision.value_or(kDefaultPrecision)) : "as exported";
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
  terminal.print_row("setting", fmt::format("{}, {}, {} threads, {}", model.engine.device, precision, speeds.threads,
                                            speeds.instruction_set));
  terminal.print_row("load", fmt::format("{:.2f} s", speeds.load_seconds));
  if (const auto seconds = speeds.encoder_seconds)
    terminal.print_row("encoder", fmt::format("{:.3f} s for 30 s of audio", *seconds));
  const auto print_rate = [&](std::string_view stage, std::optional<double> rate, Index tokens) {
    if (rate) terminal.print_row(stage, fmt::format("{:.1f} tokens/s over {}", *rate, tokens));
  };
  print_rate("prefill", speeds.prefill_tokens_per_second, speeds.prefill_tokens);
  print_rate("decode", speeds.decode_tokens_per_second, speeds.decode_tokens);
  return 0;
}

}  // namespace gloam::cli
