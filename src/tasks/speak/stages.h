// GLM-TTS's graphs on a device, each at the precision that it can bear.
#pragma once

#include "backends/onnx/backend.h"
#include "tasks/devices.h"
#include "tasks/speak/speech_model.h"

namespace gloam {

// Writes a stage as it lies in a package.
void write_stage(const SpeechModel& model, Stage stage, const EngineOptions& options,
                 const std::map<std::string, std::string>& properties, const fs::path& folder, ThreadPool& pool,
                 Watcher& watcher);

// What speaking takes on the cpu device, with a voice that is ready.
Index speech_memory_needed(const SpeechModel& model, const EngineOptions& options);

class StageLoader {
 public:
  // Throws if the model cannot fit. It must outlive the loader, and the loader its programs.
  StageLoader(const SpeechModel& model, const EngineOptions& options, Watcher& watcher);

  const SpeechModel& model() const { return model_; }
  ThreadPool& pool() { return pool_; }

  std::unique_ptr<Program> load(Stage stage, Watcher& watcher);
  // Always on the CPU, since it is small and runs once for a voice.
  std::unique_ptr<Program> load_speaker_network(bool offline, Watcher& watcher) const;

 private:
  const SpeechModel& model_;
  EngineOptions options_;
  std::optional<MemoryLimit> limit_;
  ThreadPool pool_;
  cpu::ExpertCache no_experts_;
  std::shared_ptr<onnx::Runtime> runtime_;  // Null on the cpu device.
};

// The output for one sequence.
Matrix run_once(Program& program, const Sequence& sequence, Watcher& watcher);

}  // namespace gloam
