#include "capi/model.h"

namespace gloam::capi {
namespace {

EngineOptions engine_options(const gloam_load_options& given) {
  EngineOptions options{.threads = static_cast<int>(within(given.threads, 0, 1024, "threads"))};
  if (given.precision != nullptr) options.precision = precision_named(given.precision);
  if (given.precision != nullptr && !options.precision)
    fail<UsageError>("there is no precision {:?}; give f32, f16, bf16, int8 or int4", given.precision);
  if (given.device != nullptr) options.device = given.device;
  if (given.memory != 0) options.memory = within(given.memory, 1, 1e18, "memory");
  expect_device(options);
  return options;
}

std::unique_ptr<gloam_model> load(const char* name, const gloam_load_options& given, Call& call) {
  const EngineOptions options = engine_options(given);
  const bool offline = given.offline != 0;
  const fs::path path = locate_model({name, text_or_empty(given.revision), offline}, call);
  if (is_speech_model(path)) return std::make_unique<LoadedSpeaker>(path, offline, options, call);
  auto opened = std::make_unique<OpenModel>(path);
  if (opened->facts().mel_bins > 0) return std::make_unique<LoadedRecogniser>(std::move(opened), options, call);
  return std::make_unique<LoadedChatter>(std::move(opened), text_or_empty(given.chat_format), options, call);
}

}  // namespace
}  // namespace gloam::capi

using namespace gloam::capi;

gloam_status gloam_load(const char* name, const gloam_load_options* options, const gloam_callbacks* callbacks,
                        gloam_model** model) {
  return status_of([&] {
    *required(model, "the place for the model") = nullptr;
    Call call(callbacks, nullptr);
    *model = load(required(name, "the model's name"), read_struct(options, "the options"), call).release();
  });
}

void gloam_free(gloam_model* model) {
  if (model == nullptr || model->door.process != getpid()) return;  // After a fork, it has no threads to join.
  // It leaves the last error alone, since it usually comes between a failure and its report.
  try {
    const Call turn(nullptr, nullptr);
    delete model;
  } catch (const gloam::UsageError&) {
    delete model;  // From should_stop, whose thread has the turn already.
  }
}

const char* gloam_task(const gloam_model* model) { return model != nullptr ? model->task() : ""; }
