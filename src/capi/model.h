// What lies behind a handle: a model that is loaded for its task.
#pragma once

#include "capi/api_call.h"
#include "capi/arguments.h"
#include "tasks/chat/chatter.h"
#include "tasks/load_options.h"
#include "tasks/speak/synthesizer.h"
#include "tasks/transcribe/transcriber.h"

struct gloam_model {
  gloam_model(std::unique_ptr<gloam::OpenModel> opened, gloam::LoadOptions options)
      : opened(std::move(opened)), options(std::move(options)) {}
  virtual ~gloam_model() = default;

  std::unique_ptr<gloam::OpenModel> opened;
  gloam::LoadOptions options;
  gloam::capi::ModelLock lock;
};

namespace gloam::capi {

struct LoadedRecogniser : gloam_model {
  static constexpr Task kTask = Task::kTranscribe;
  LoadedRecogniser(std::unique_ptr<OpenModel> model, const LoadOptions& load, Watcher& watcher)
      : gloam_model(std::move(model), load), transcriber(*opened, load, watcher) {}

  Transcriber transcriber;
};

struct LoadedChatter : gloam_model {
  static constexpr Task kTask = Task::kChat;
  LoadedChatter(std::unique_ptr<OpenModel> model, const LoadOptions& load, Watcher& watcher)
      : gloam_model(std::move(model), load),
        chat(*opened, load.chat_format, watcher),
        chatter(*opened, with_format(chat), load, watcher) {}

  // The lack of one should not wait for the weights.
  static const ChatModel& with_format(const ChatModel& model) { return model.format(), model; }

  ChatModel chat;
  Chatter chatter;
};

struct LoadedSpeaker : gloam_model {
  static constexpr Task kTask = Task::kSpeak;
  LoadedSpeaker(std::unique_ptr<OpenModel> files, const LoadOptions& load, Watcher& watcher)
      : gloam_model(std::move(files), load), synthesizer(open_synthesizer(*opened, load, watcher)) {
    synthesizer->warm_up(nullptr, watcher);
  }

  std::unique_ptr<Synthesizer> synthesizer;
};

// Runs work(Loaded&, ApiCall&), if the model is of that kind.
template <class Loaded, class Work>
gloam_status use(gloam_model* model, const gloam_callbacks* callbacks, const Work& work) {
  return status_of([&] {
    auto* loaded = dynamic_cast<Loaded*>(required(model, "the model"));
    if (loaded == nullptr)
      fail<UsageError>("this model cannot {}; it can {}", name_of(Loaded::kTask), gloam_task(model));
    ApiCall call(callbacks, model->options.runtime.device, &model->lock);
    work(*loaded, call);
  });
}

}  // namespace gloam::capi
