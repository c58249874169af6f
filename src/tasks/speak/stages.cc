#include "tasks/speak/stages.h"

#include "backends/cpu/backend.h"
#include "backends/onnx/lowering.h"
#include "base/error.h"
#include "base/system.h"
#include "tasks/model_source.h"

namespace gloam {
namespace {

// Less than this is reported to hiss. ONNX Runtime has no bf16 on a CPU.
Precision precision_of(Stage stage, const EngineOptions& options, bool for_onnx) {
  const Precision chosen = options.precision.value_or(kDefaultPrecision);
  if (stage == Stage::kLlama) return chosen;
  if (stage != Stage::kVelocity) return Precision::kF32;
  return options.flow_precision.value_or(for_onnx || chosen == Precision::kF32 ? Precision::kF32 : Precision::kBf16);
}

// For a voice of 5 s and a piece of 10 s.
std::array<Index, 4> usual_rows(Stage stage) {
  constexpr std::array<Index, kStages.size()> kRows = {500, 256, 20, 750, 1500, 500, 240'000, 500};
  const Index rows = kRows.at(static_cast<std::size_t>(stage));
  return {rows, rows, rows, rows};
}

}  // namespace

void write_stage(const SpeechModel& model, Stage stage, const EngineOptions& options,
                 const std::map<std::string, std::string>& properties, const fs::path& folder, ThreadPool& pool,
                 Watcher& watcher) {
  const Precision precision = precision_of(stage, options, /*for_onnx=*/true);
  const onnx::Precisions precisions{.weights = precision,
                                    .head = precision <= Precision::kInt8 ? Precision::kF16 : precision};
  onnx::lower(model.graph(stage), {.precisions = precisions, .properties = properties}, folder / graph_file(stage),
              pool, watcher);
}

Index speech_memory_needed(const SpeechModel& model, const EngineOptions& options) {
  constexpr Index kUsualPositions = 1024;
  Index total = 0;
  Index voice_only = 0;
  for (const Stage stage : kStages) {
    const cpu::GraphRun run{&model.graph(stage), usual_rows(stage)};
    const cpu::MemoryNeed need = cpu::memory_need({&run, 1}, precision_of(stage, options, /*for_onnx=*/false));
    (stage == Stage::kSpeechTokenizer ? voice_only : total) +=
        need.weights + need.working + kUsualPositions * need.cache_per_position;
  }
  return memory_outside_pages() + std::max(total, voice_only);
}

StageLoader::StageLoader(const SpeechModel& model, const EngineOptions& options, Watcher& watcher)
    : model_(model), options_(options), pool_(thread_count(options.threads)) {
  expect_device(options);
  if (options.device != "cpu" || model.is_package()) {
    runtime_ = start_onnx(options, pool_.size());
    if (model.is_package() && (options.precision || options.flow_precision)) warn_of_fixed_precision(watcher);
    return;
  }
  const Index needed = speech_memory_needed(model, options);
  if (const Index available = options.memory.value_or(available_memory() + held_outside_pages()); needed > available) {
    fail("{} needs {} of memory, but only {} is available. Free some memory, or lower --precision",
         model.path().string(), format_bytes(needed), format_bytes(available));
  }
  if (options.memory) limit_.emplace(*options.memory);
}

std::unique_ptr<Program> StageLoader::load(Stage stage, Watcher& watcher) {
  const Precision precision = precision_of(stage, options_, runtime_ != nullptr);
  if (!runtime_) {
    // The tokenizer runs once for a voice, which would not repay a copy of its weights on disk.
    const fs::path cache = stage == Stage::kSpeechTokenizer ? "" : gloam_cache_folder() / "packed";
    return cpu::compile(model_.graph(stage),
                        {precision, {cache, fs::canonical(model_.path()), model_.stamp()}, pool_, no_experts_},
                        watcher);
  }
  const auto write = [&](const fs::path& folder) { write_stage(model_, stage, options_, {}, folder, pool_, watcher); };
  const fs::path folder = model_.is_package() ? model_.path()
                                              : cached_onnx(model_.path(), model_.stamp(),
                                                            fmt::format("{}-{}", name_of(stage), name_of(precision)),
                                                            write, pool_, watcher);
  // With a runtime of its own, the tokenizer is released when its program is.
  return onnx::load_program(stage == Stage::kSpeechTokenizer ? start_onnx(options_, pool_.size()) : runtime_,
                            folder / graph_file(stage), 0);
}

std::unique_ptr<Program> StageLoader::load_speaker_network(bool offline, Watcher& watcher) const {
  const fs::path path = locate_speaker_network(model_.path(), offline, watcher);
  return onnx::load_program(onnx::start_runtime("cpu", pool_.size(), false), path, 0);
}

Matrix run_once(Program& program, const Sequence& sequence, Watcher& watcher) {
  program.run({&sequence, 1}, watcher);
  const Rows output = program.output(0);
  return {output.values, output.channels};
}

}  // namespace gloam
