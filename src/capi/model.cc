#include "capi/model.h"

namespace gloam::capi {
namespace {

LoadOptions read_options(const char* name, const gloam_load_options& given) {
  LoadOptions options{.source = {name}};
  Fields fields;
  fields.add("revision", given.revision);
  if (given.offline != 0) fields.add("offline", "true");
  fields.add("precision", given.precision);
  fields.add("device", given.device);
  fields.add("threads", given.threads);
  if (given.memory != 0) fields.add("memory", fmt::format("{}B", given.memory).c_str());
  fields.add("chat_format", given.chat_format);
  fields.set(options_of(options), given.named, given.named_count);
  return options;
}

std::unique_ptr<gloam_model> load(const LoadOptions& options, ApiCall& call) {
  expect_device(options.runtime);
  auto opened = std::make_unique<OpenModel>(locate_model(options.source, call));
  switch (opened->facts().task) {
    case Task::kTranscribe:
      return std::make_unique<LoadedRecogniser>(std::move(opened), options, call);
    case Task::kSpeak:
      return std::make_unique<LoadedSpeaker>(std::move(opened), options, call);
    default:
      return std::make_unique<LoadedChatter>(std::move(opened), options, call);
  }
}

}  // namespace
}  // namespace gloam::capi

using namespace gloam::capi;

gloam_status gloam_load(const char* name, const gloam_load_options* options, const gloam_callbacks* callbacks,
                        gloam_model** model) {
  return status_of([&] {
    *required(model, "the place for the model") = nullptr;
    const gloam::LoadOptions chosen =
        read_options(required(name, "the model's name"), read_struct(options, "the options"));
    ApiCall call(callbacks, chosen.runtime.device);
    *model = load(chosen, call).release();
  });
}

void gloam_free(gloam_model* model) {
  if (model == nullptr || model->lock.process != getpid()) return;  // After a fork, it has no threads to join.
  // It leaves the last error alone, since it usually comes between a failure and its report.
  try {
    const ApiCall call(nullptr, model->options.runtime.device);
    delete model;
  } catch (const gloam::UsageError&) {
    delete model;  // From should_stop, whose thread holds a device already.
  }
}

const char* gloam_task(const gloam_model* model) {
  return model != nullptr ? name_of(model->opened->facts().task) : "";
}
