// The commands that are about a model itself: pull, export, convert, trace and bench.

#include <nlohmann/json.hpp>

#include "audio/ffmpeg/media.h"
#include "base/error.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/overwrite_guard.h"
#include "tools/bench/benchmark.h"
#include "tools/bench/speech_benchmark.h"
#include "tools/convert.h"
#include "tools/trace.h"
#include "weights/safetensors.h"

namespace gloam::cli {
namespace {

int bench_speech(const OpenModel& model, const RuntimeOptions& options, const BenchFlags& flags, Terminal& terminal) {
  nlohmann::ordered_json result;
  for (const auto& [stage, seconds] : measure_speech(model, options, flags.options.repeats, terminal)) {
    result[stage + "_s"] = seconds;
    if (!flags.json) terminal.print_row(stage, fmt::format("{:.2f} s", seconds));
  }
  if (flags.json) terminal.print(result.dump() + "\n");
  return 0;
}

}  // namespace

int pull_command(const LoadOptions& model, Terminal& terminal) {
  terminal.print(pull_model(model.source, terminal).string() + "\n");
  return 0;
}

int export_command(const LoadOptions& model, const ExportFlags& flags, Terminal& terminal) {
  ExportOptions options = flags.options;
  options.precisions.weights = model.runtime.chosen_precision();
  options.flow_precision = model.runtime.flow_precision;
  options.threads = model.runtime.threads;
  export_package(model.source, flags.output, options, terminal);
  terminal.print(flags.output + "\n");
  return 0;
}

int convert_command(const LoadOptions& model, const std::string& output, Terminal& terminal) {
  convert_to_container(model.source, output, model.runtime.threads, terminal);
  terminal.print(output + "\n");
  return 0;
}

int trace_command(const LoadOptions& model, const TraceFlags& flags, Terminal& terminal) {
  if (is_terminal(flags.output)) fail<UsageError>("a trace is not text; give -o a file or a pipe");
  const auto audio = flags.audio.empty() ? nullptr : open_media(flags.audio, terminal);
  const OverwriteGuard guard({flags.output});
  guard.protect(flags.audio, "the recording");
  const fs::path path = locate_model(model.source, terminal);
  guard.protect_model(path);
  write_safetensors(flags.output, trace(OpenModel(path), model.runtime, flags.ids, audio.get(), terminal));
  return 0;
}

int bench_command(const LoadOptions& model, const BenchFlags& flags, Terminal& terminal) {
  const OpenModel opened(locate_model(model.source, terminal));
  if (opened.facts().task == Task::kSpeak) return bench_speech(opened, model.runtime, flags, terminal);
  const Speeds speeds = measure_speeds(opened, model.runtime, flags.options, terminal);
  const std::string_view precision = opened.is_package() ? "as exported" : name_of(model.runtime.chosen_precision());
  const std::array stages = {std::pair("prefill", speeds.prefill), std::pair("decode", speeds.decode)};
  if (flags.json) {
    nlohmann::ordered_json result = {{"model", repair_utf8(model.source.model)},
                                     {"device", model.runtime.device},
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
    if (const auto& scaling = speeds.scaling) {
      result["decode_barriers"] = scaling->barriers;
      result["decode_critical_path_s"] = scaling->critical_path_seconds;
      result[fmt::format("decode_projected_{}_cores_tok_s", kProjectedCores)] = 1 / scaling->projected_seconds;
    }
    if (const auto& gpu = speeds.gpu) {
      result.update({{"decode_dispatches", gpu->dispatches},
                     {"decode_submissions", gpu->submissions},
                     {"decode_allocations", gpu->allocations},
                     {"decode_bytes_read", gpu->bytes_read},
                     {"decode_resident_bytes", gpu->resident_bytes},
                     {"decode_host_transfers", gpu->host_transfers},
                     {"decode_host_bytes", gpu->host_bytes}});
    }
    terminal.print(result.dump() + "\n");
    return 0;
  }
  terminal.print_row("setting", fmt::format("{}, {}, {} threads, {}", model.runtime.device, precision, speeds.threads,
                                            speeds.instruction_set));
  terminal.print_row("load", fmt::format("{:.2f} s", speeds.load_seconds));
  if (speeds.encoder) terminal.print_row("encoder", fmt::format("{:.3f} s for 30 s of audio", speeds.encoder->seconds));
  for (const auto& [name, speed] : stages) {
    if (!speed) continue;
    const std::string reading = opened.facts().has_experts
                                    ? fmt::format(", reading {} of experts", format_bytes(speed->traffic.bytes_read))
                                    : "";
    terminal.print_row(name,
                       fmt::format("{:.1f} tokens/s over {}{}", speed->tokens_per_second(), speed->tokens, reading));
  }
  if (const auto& gpu = speeds.gpu) {
    terminal.print_row("each token", fmt::format("dispatches {:g}, submissions {:g}, allocations {:g}", gpu->dispatches,
                                                 gpu->submissions, gpu->allocations));
    terminal.print_row("reading", fmt::format("{}, which is {:.2f} times the weights and the cache",
                                              format_bytes(static_cast<Index>(gpu->bytes_read)),
                                              gpu->bytes_read / static_cast<double>(gpu->resident_bytes)));
    terminal.print_row("with the host", fmt::format("{:g} transfers, of {} in all", gpu->host_transfers,
                                                    format_bytes(static_cast<Index>(gpu->host_bytes))));
  }
  if (const auto& scaling = speeds.scaling) {
    terminal.print_row("each token", fmt::format("{:.0f} barriers, and a critical path of {:.2f} ms", scaling->barriers,
                                                 scaling->critical_path_seconds * 1000));
    terminal.print_row("projection", fmt::format("at most {:.1f} tokens/s on {} cores, if memory kept up",
                                                 1 / scaling->projected_seconds, kProjectedCores));
  }
  return 0;
}

}  // namespace gloam::cli
