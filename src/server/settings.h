// How the server is set up.
#pragma once

#include "server/access_policy.h"
#include "server/metrics.h"
#include "server/work/worker.h"
#include "tasks/load_options.h"

namespace gloam::server {

struct Settings {
  // The models, as `gloam serve` was given them. Any but all may be empty.
  std::string asr;
  std::string chat;
  std::string tts;
  LoadOptions load;  // For each of them.

  AccessPolicy access;
  int port = 8000;
  std::optional<Index> wyoming_port;
  std::string wyoming_host = "127.0.0.1";

  WorkLimits limits;  // For each model.
  std::optional<Index> context;
  Index kept_tokens = 32768;
  Index upload_megabytes = 100;
  double audio_minutes = 240;

  fs::path locate(const std::string& model, Task task, Watcher& watcher) const {
    return locate_model(load.source.beside(model), watcher, task);
  }
};

// What the three services have in common.
struct ServerState {
  const Settings& settings;
  FairLock& device_lock;
  Metrics metrics;
};

// What the API calls a model: its id, or else the last part of its path.
inline std::string served_name(const std::string& model) {
  return fs::exists(model) ? (fs::absolute(model) / "x").lexically_normal().parent_path().filename().string() : model;
}

}  // namespace gloam::server
