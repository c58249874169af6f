#include "runtime/model_source.h"

#include "base/error.h"
#include "models/registry.h"
#include "runtime/open_model.h"
#include "runtime/short_names.h"
#include "weights/hub/hub.h"

namespace gloam {
namespace {

constexpr const char* kDefaultAsrRevision = "61ba4e0b3309b6656edea3e93e419f7bd5c61957";
constexpr const char* kDefaultSpeechRevision = "b3feb691fa4cf590eec4418f6275f95220e58844";

void check_configs(const fs::path& snapshot, const std::string& name, Task task, const ConfigCheck& check) {
  const StoredFiles files(snapshot);
  if (check && family_of_parts(files) == nullptr) check(files.config());
  const ModelFacts facts = read_facts(files);
  if (task != Task::kNone) expect_task(facts, task, name);
}

std::string id_of(const ModelSource& source) {
  const std::string name = full_model_name(source.model);
  return name.substr(0, name.find(':'));
}

HubRequest hub_request(const ModelSource& source, Task task, const ConfigCheck& check) {
  const std::string name = full_model_name(source.model);
  const char* usual = name == kDefaultAsrModel      ? kDefaultAsrRevision
                      : name == kDefaultSpeechModel ? kDefaultSpeechRevision
                                                    : "main";
  HubRequest request{
      .id = id_of(source),
      .tag = name.substr(std::min(id_of(source).size() + 1, name.size())),
      .revision = source.revision.empty() ? usual : source.revision,
      .offline = source.offline,
      .leaves_shards = source.leaves_shards,
      .memory = source.memory,
      .check_configs = [=](const fs::path& snapshot) { check_configs(snapshot, source.model, task, check); },
      .check_gguf = [](const fs::path& part) { dialect_of(read_gguf_part(part)); }};
  for (const Family& family : families()) {
    if (!family.parts.empty()) request.parts = family.parts;
  }
  if (name == kDefaultSpeechModel)
    request.advice = "For a voice of 60 MB that is quick on any processor, give -m piper";
  if (task == Task::kSpeak)
    request.needed_kind = fmt::format("a text-to-speech model, such as {}", kDefaultSpeechModel);
  return request;
}

}  // namespace

fs::path locate_model(const ModelSource& source, Watcher& watcher, Task task, const ConfigCheck& check) {
  if (fs::exists(source.model)) {
    if (!source.revision.empty())
      fail<UsageError>("--revision is for Hugging Face ids, but {} is on this machine", source.model);
    return source.model;
  }
  if (id_of(source).ends_with(".gguf") || id_of(source).ends_with(".onnx")) fail("there is no file {:?}", source.model);
  if (!is_hub_id(id_of(source)))
    fail("{:?} is not a folder, a GGUF file or a Hugging Face id, such as openai/whisper-base. The short names are: {}",
         source.model, short_model_names());
  const HubRequest request = hub_request(source, task, check);
  if (is_voice_name(request.tag)) {
    if (task != Task::kNone) expect_task({.task = Task::kSpeak}, task, source.model);
  } else if (!request.tag.empty() && task != Task::kChat && task != Task::kNone) {
    fail<UsageError>("gloam reads only chat models from GGUF files, so {} cannot serve here{}", source.model,
                     task == Task::kSpeak ? ". A Piper voice has a name such as en_US-john-medium" : "");
  }
  return fetch_model(request, watcher);
}

bool names_a_network(const ModelSource& source) {
  return fs::exists(source.model) ? is_network_file(source.model)
                                  : is_voice_name(hub_request(source, Task::kNone, {}).tag);
}

bool names_a_gguf(const ModelSource& source) {
  return !names_a_network(source) && (fs::exists(source.model) ? source.model.ends_with(".gguf")
                                                               : !hub_request(source, Task::kNone, {}).tag.empty());
}

fs::path locate_companion(const fs::path& model, const PinnedFile& companion, bool offline, Watcher& watcher) {
  // GLM-TTS's source code keeps them in frontend/.
  for (const fs::path& path : {model / companion.name, model / "frontend" / companion.name}) {
    if (fs::exists(path)) return path;
  }
  try {
    return fetch_pinned_file(companion, offline, watcher);
  } catch (const Error& error) {
    fail("{} lacks {}, and it cannot be fetched: {}. You can also copy that file from {} into the folder",
         model.string(), companion.name, error.what(), companion.id);
  }
}

fs::path pull_model(const ModelSource& source, Watcher& watcher) {
  HubRequest request = hub_request(source, Task::kNone, {});
  request.refresh = true;
  fs::path folder = fetch_model(request, watcher);
  if (!request.tag.empty()) return folder;
  for (const PinnedFile& companion : read_facts(folder).companions)
    locate_companion(folder, companion, source.offline, watcher);
  return folder;
}

}  // namespace gloam
