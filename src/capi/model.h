// What lies behind a handle: a model that is loaded for its task.
#pragma once

#include "capi/arguments.h"
#include "capi/call.h"
#include "tasks/chat/chatter.h"
#include "tasks/model_source.h"
#include "tasks/speak/speaker.h"
#include "tasks/transcribe/transcriber.h"

struct gloam_model {
  virtual ~gloam_model() = default;
  virtual const char* task() const = 0;

  gloam::capi::Door door;
};

namespace gloam::capi {

struct LoadedRecogniser : gloam_model {
  static constexpr const char* kTask = "transcribe";

  LoadedRecogniser(std::unique_ptr<OpenModel> model, const EngineOptions& options, Watcher& watcher)
      : opened(std::move(model)), transcriber(*opened, options, {}, watcher) {}
  const char* task() const override { return kTask; }

  std::unique_ptr<OpenModel> opened;
  Transcriber transcriber;
};

struct LoadedChatter : gloam_model {
  static constexpr const char* kTask = "chat";

  LoadedChatter(std::unique_ptr<OpenModel> model, const std::string& format, const EngineOptions& options,
                Watcher& watcher)
      : opened(std::move(model)),
        chat(*opened, format, watcher),
        chatter(*opened, with_format(chat), options, watcher) {}
  const char* task() const override { return kTask; }

  // The lack of one should not wait for the weights.
  static const ChatModel& with_format(const ChatModel& model) { return model.format(), model; }

  std::unique_ptr<OpenModel> opened;
  ChatModel chat;
  Chatter chatter;
};

struct LoadedSpeaker : gloam_model {
  static constexpr const char* kTask = "speak";

  LoadedSpeaker(const fs::path& path, bool offline, const EngineOptions& options, Watcher& watcher)
      : offline(offline), options(options), opened(path), loader(opened, options, watcher), speaker(loader, watcher) {}
  const char* task() const override { return kTask; }

  bool offline;
  EngineOptions options;
  SpeechModel opened;
  StageLoader loader;
  Speaker speaker;
};

// Runs work(Loaded&, Call&), if the model is of that kind.
template <class Loaded, class Work>
gloam_status use(gloam_model* model, const gloam_callbacks* callbacks, const Work& work) {
  return status_of([&] {
    auto* loaded = dynamic_cast<Loaded*>(required(model, "the model"));
    if (loaded == nullptr) fail<UsageError>("this model cannot {}; it can {}", Loaded::kTask, model->task());
    Call call(callbacks, &model->door);
    work(*loaded, call);
  });
}

}  // namespace gloam::capi
