#include "tasks/model_source.h"

#include "base/error.h"
#include "weights/hub/hub.h"

namespace gloam {
namespace {

constexpr const char* kDefaultAsrRevision = "61ba4e0b3309b6656edea3e93e419f7bd5c61957";
constexpr const char* kDefaultSpeechRevision = "b3feb691fa4cf590eec4418f6275f95220e58844";
constexpr const char* kSpeakerNetworkModel = "FunAudioLLM/CosyVoice-300M";

HubRequest hub_request(const ModelSource& source, bool refresh, const ConfigCheck& check) {
  const char* usual = source.model == kDefaultAsrModel      ? kDefaultAsrRevision
                      : source.model == kDefaultSpeechModel ? kDefaultSpeechRevision
                                                            : "main";
  return {
      .id = source.model,
      .revision = source.revision.empty() ? usual : source.revision,
      .offline = source.offline,
      .refresh = refresh,
      .check_config = check,
      .parts = {kFlowFile, "flow/config.yaml", "hift/hift.pt", "llm", "speech_tokenizer", "vq32k-phoneme-tokenizer"}};
}

fs::path locate(const ModelSource& source, const HubRequest& request, Watcher& watcher) {
  if (fs::exists(source.model)) {
    if (!source.revision.empty())
      fail<UsageError>("--revision is for Hugging Face ids, but {} is on this machine", source.model);
    return source.model;
  }
  if (source.model.ends_with(".gguf")) fail("there is no file {:?}", source.model);
  if (!is_hub_id(source.model))
    fail("{:?} is not a folder, a GGUF file or a Hugging Face id, such as openai/whisper-base", source.model);
  return fetch_model(request, watcher);
}

}  // namespace

void expect_known_model(const Json& config) { read_model_facts(config, {}); }

fs::path locate_model(const ModelSource& source, Watcher& watcher, const ConfigCheck& check) {
  return locate(source, hub_request(source, /*refresh=*/false, check), watcher);
}

fs::path locate_speech_model(const ModelSource& source, Watcher& watcher) {
  HubRequest request = hub_request(source, /*refresh=*/false, {});
  request.needs_parts = true;
  return locate(source, request, watcher);
}

fs::path locate_speaker_network(const fs::path& model, bool offline, Watcher& watcher) {
  for (const fs::path& path : {model / kSpeakerNetworkFile, model / "frontend" / kSpeakerNetworkFile}) {
    if (fs::exists(path)) return path;
  }
  try {
    return fetch_model(
               {.id = kSpeakerNetworkModel, .offline = offline, .parts = {kSpeakerNetworkFile}, .needs_parts = true},
               watcher) /
           kSpeakerNetworkFile;
  } catch (const Error& error) {
    fail("{} lacks {}, and it cannot be fetched: {}. Copy that file from {} into the folder", model.string(),
         kSpeakerNetworkFile, std::string_view(error.what()).substr(0, std::string_view(error.what()).find(". ")),
         kSpeakerNetworkModel);
  }
}

fs::path pull_model(const ModelSource& source, Watcher& watcher) {
  fs::path folder = fetch_model(hub_request(source, /*refresh=*/true, expect_known_model), watcher);
  if (fs::exists(folder / kFlowFile)) locate_speaker_network(folder, source.offline, watcher);
  return folder;
}

}  // namespace gloam
