#include "tasks/model_source.h"

#include "base/error.h"
#include "weights/hub/hub.h"

namespace gloam {
namespace {

constexpr const char* kDefaultAsrRevision = "61ba4e0b3309b6656edea3e93e419f7bd5c61957";

HubRequest hub_request(const ModelSource& source, bool refresh, const ConfigCheck& check) {
  const char* usual = source.model == kDefaultAsrModel ? kDefaultAsrRevision : "main";
  return {.id = source.model,
          .revision = source.revision.empty() ? usual : source.revision,
          .offline = source.offline,
          .refresh = refresh,
          .check_config = check};
}

}  // namespace

void expect_known_model(const Json& config) { read_model_facts(config, {}); }

fs::path locate_model(const ModelSource& source, Watcher& watcher, const ConfigCheck& check) {
  if (fs::exists(source.model)) {
    if (!source.revision.empty())
      fail<UsageError>("--revision is for Hugging Face ids, but {} is on this machine", source.model);
    return source.model;
  }

  if (!is_hub_id(source.model))
    fail("{:?} is not a folder, a GGUF file or a Hugging Face id, such as openai/whisper-base", source.model);
  return fetch_model(hub_request(source, /*refresh=*/false, check), watcher);
}

fs::path pull_model(const ModelSource& source, Watcher& watcher) {
  return fetch_model(hub_request(source, /*refresh=*/true, expect_known_model), watcher);
}

}  // namespace gloam
