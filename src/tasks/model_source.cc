#include "tasks/model_source.h"

#include "base/error.h"
#include "tasks/speak/speech_model.h"
#include "weights/hub/hub.h"

namespace gloam {
namespace {

constexpr const char* kDefaultAsrRevision = "61ba4e0b3309b6656edea3e93e419f7bd5c61957";
constexpr const char* kDefaultSpeechRevision = "b3feb691fa4cf590eec4418f6275f95220e58844";
constexpr const char* kFlowSettingsFile = "flow/config.yaml";

// GLM-TTS's download lacks its CAM++. This is the same file, from the makers of CosyVoice.
PinnedFile published_speaker_network() {
  return {.id = "FunAudioLLM/Fun-CosyVoice3-0.5B-2512",
          .commit = "29e01c4e8d000f4bcd70751be16fa94bf3d85a18",
          .name = kSpeakerNetworkFile,
          .size = 28'303'423,
          .sha256 = "a6ac6a63997761ae2997373e2ee1c47040854b4b759ea41ec48e4e42df0f4d73"};
}

void check_configs(const fs::path& snapshot, const ConfigCheck& check) {
  if (fs::exists(snapshot / kFlowSettingsFile)) return check_speech_configs(snapshot);
  const Json config = Json::read(snapshot / "config.json");
  if (check) check(config);
  const ModelFacts facts = read_model_facts(config, Json::read_if_present(snapshot / "generation_config.json"));
  // The facts of the other families come from their whole config, but most of Whisper's is read only for its graphs.
  if (facts.family == Family::kWhisper) describe_model(Checkpoint(config));
}

HubRequest hub_request(const ModelSource& source, bool refresh, const ConfigCheck& check) {
  const char* usual = source.model == kDefaultAsrModel      ? kDefaultAsrRevision
                      : source.model == kDefaultSpeechModel ? kDefaultSpeechRevision
                                                            : "main";
  return {.id = source.model,
          .revision = source.revision.empty() ? usual : source.revision,
          .offline = source.offline,
          .refresh = refresh,
          .check_configs = [check](const fs::path& snapshot) { check_configs(snapshot, check); },
          .parts = {kFlowFile, kFlowSettingsFile, "hift/hift.pt", "llm", "speech_tokenizer", kSpeechTokenizerFolder}};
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

fs::path locate_model(const ModelSource& source, Watcher& watcher, const ConfigCheck& check) {
  return locate(source, hub_request(source, /*refresh=*/false, check), watcher);
}

fs::path locate_checkpoint(const ModelSource& source, Watcher& watcher, const ConfigCheck& check) {
  HubRequest request = hub_request(source, /*refresh=*/false, {});
  request.check_configs = [&](const fs::path& snapshot) {
    if (is_speech_model(snapshot))
      fail<UsageError>("{} is a text-to-speech model; use it with `gloam speak`", source.model);
    check_configs(snapshot, check);
  };
  return locate(source, request, watcher);
}

fs::path locate_speech_model(const ModelSource& source, Watcher& watcher) {
  HubRequest request = hub_request(source, /*refresh=*/false, {});
  request.needed_kind = fmt::format("a text-to-speech model, such as {}", kDefaultSpeechModel);
  return locate(source, request, watcher);
}

fs::path locate_speaker_network(const fs::path& model, bool offline, Watcher& watcher) {
  for (const fs::path& path : {model / kSpeakerNetworkFile, model / "frontend" / kSpeakerNetworkFile}) {
    if (fs::exists(path)) return path;
  }
  const PinnedFile published = published_speaker_network();
  try {
    return fetch_pinned_file(published, offline, watcher);
  } catch (const Error& error) {
    fail("{} lacks {}, and it cannot be fetched: {}. You can also copy that file from {} into the folder",
         model.string(), kSpeakerNetworkFile, error.what(), published.id);
  }
}

fs::path pull_model(const ModelSource& source, Watcher& watcher) {
  fs::path folder = fetch_model(hub_request(source, /*refresh=*/true, {}), watcher);
  if (fs::exists(folder / kFlowFile)) locate_speaker_network(folder, source.offline, watcher);
  return folder;
}

}  // namespace gloam
