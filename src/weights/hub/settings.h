// Where the hub and its cache are, read from the environment as huggingface_hub reads it.
#pragma once

#include <string>

#include "base/file.h"

namespace gloam {

struct HubSettings {
  static HubSettings from_environment();

  fs::path cache;
  std::string endpoint;          // Without a final slash.
  std::string token;             // Empty if there is none to send.
  bool withholds_token = false;  // HF_HUB_DISABLE_IMPLICIT_TOKEN is on.
  std::string offline_variable;  // The one that forbids the network, if any does.
};

// Empty if the file cannot be read.
std::string first_word_of(const fs::path& path);

}  // namespace gloam
