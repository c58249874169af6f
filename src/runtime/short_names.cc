#include "runtime/short_names.h"

#include <map>

#include "base/ascii.h"

namespace gloam {
namespace {

const std::map<std::string, std::string> kShortNames = {
    {"whisper-tiny", "openai/whisper-tiny"},
    {"whisper-base", "openai/whisper-base"},
    {"whisper-small", "openai/whisper-small"},
    {"whisper-large-v3-turbo", "openai/whisper-large-v3-turbo"},
    {"glm-asr", "zai-org/GLM-ASR-Nano-2512"},
    {"glm-tts", "zai-org/GLM-TTS"},
    {"piper", "rhasspy/piper-voices:en_US-john-medium"},
    {"glm-4-9b", "unsloth/GLM-4-9B-0414-GGUF:Q4_K_M"},
    {"glm-4.5-air", "unsloth/GLM-4.5-Air-GGUF:Q4_K_M"},
    {"qwen3-0.6b", "Qwen/Qwen3-0.6B"},
    {"qwen3-4b", "Qwen/Qwen3-4B-GGUF:Q4_K_M"},
    {"glm-4.7-flash", "unsloth/GLM-4.7-Flash-GGUF:Q4_K_M"},
    {"glm-5.2", "unsloth/GLM-5.2-GGUF"},
    {"smollm2-135m", "HuggingFaceTB/SmolLM2-135M-Instruct"},
    {"smollm2-360m", "HuggingFaceTB/SmolLM2-360M-Instruct"},
};

}  // namespace

std::string full_model_name(const std::string& name) {
  const std::size_t colon = name.find(':');
  const auto found = kShortNames.find(ascii_lower(name.substr(0, colon)));
  if (found == kShortNames.end()) return name;
  return colon == std::string::npos ? found->second
                                    : found->second.substr(0, found->second.find(':')) + name.substr(colon);
}

std::string short_model_names() {
  std::string names;
  for (const auto& [name, id] : kShortNames) names += (names.empty() ? "" : ", ") + name;
  return names;
}

}  // namespace gloam
