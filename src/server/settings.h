// How the server is set up.
#pragma once

#include "server/access_policy.h"
#include "server/metrics.h"
#include "server/work/worker.h"
#include "tasks/devices.h"

namespace gloam::server {

using Access = AccessPolicy;

struct Settings {
  // The models, as `gloam serve` was given them. Any but all may be empty.
  std::string asr;
  std::string chat;
  std::string tts;
  bool offline = false;
  EngineOptions engine;
  std::string chat_format;

  AccessPolicy access;
  int port = 8000;

  WorkLimits limits;  // For each model.
  std::optional<Index> context;
  Index kept_tokens = 32768;
  Index upload_megabytes = 100;
  double audio_minutes = 240;
};

// What the three services have in common.
struct ServerState {
  const Settings& settings;
  Turns turns;
  Metrics metrics;
};

// What the API calls a model: its id, or else the last part of its path.
inline std::string served_name(const std::string& model) {
  return fs::exists(model) ? (fs::absolute(model) / "x").lexically_normal().parent_path().filename().string() : model;
}

}  // namespace gloam::server
